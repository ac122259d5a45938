package controllers

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/replica/peer"
)

// configureFormat turns a newer format on only when every pod has said that it reads it. Other changes go on meanwhile.
func (p *pass) configureFormat(ctx context.Context, cfg *config.Config) error {
	highest := map[string]int{}
	for _, m := range p.members[:p.size] {
		if highest[m.name] = 0; m.health != nil {
			highest[m.name] = m.health.HighestFormat
		}
	}
	p.status.HighestFormat = int32(slices.Min(slices.Collect(maps.Values(highest)))) //nolint:gosec // a small number

	format := max(int(p.spec.Format), peer.FirstFormat)
	if refused := peer.CheckFormat(format, highest); refused != nil {
		last, err := p.lastConfig(ctx)
		if err != nil {
			return err
		}
		inUse := peer.FirstFormat
		if last != nil {
			inUse = max(inUse, last.Format)
		}
		if format > inUse {
			format, p.fault = inUse, notReady(v1alpha1.ReasonFormatRefused, "%v, or lower spec.format", refused)
		}
	}
	cfg.Format, p.status.Format = format, int32(format) //nolint:gosec // from an int32
	return nil
}
