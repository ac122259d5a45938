package v1alpha1

// ConditionReady is True on a BrokerGroup or AnalyzerSet when every pod runs the
// current spec and serves requests, and on a PeriodPolicy when servers can use it.
const ConditionReady = "Ready"

// Reasons why Ready is True.
const (
	ReasonServing  = "Serving"
	ReasonAccepted = "Accepted"
)

// Reasons why Ready is False for a while.
const (
	ReasonStarting = "Starting"
	ReasonUpdating = "Updating"
	ReasonStopping = "Stopping"
)

// Reasons why Ready is False that may need a person.
const (
	ReasonClaimUnbound         = "ClaimUnbound"
	ReasonUnschedulable        = "Unschedulable"
	ReasonImagePullFailed      = "ImagePullFailed"
	ReasonContainerNotCreated  = "ContainerNotCreated"
	ReasonCrashLoop            = "CrashLoop"
	ReasonNotServing           = "NotServing"
	ReasonPeriodPolicyNotFound = "PeriodPolicyNotFound"
	ReasonInvalidSpec          = "InvalidSpec"
	ReasonNameTaken            = "NameTaken"
	ReasonAPIError             = "APIError"
)
