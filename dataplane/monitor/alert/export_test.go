package alert

import "context"

// Round does what Run does when a minute becomes complete.
func (s *Service) Round(ctx context.Context) { s.round(ctx) }
