package v1alpha1

// ConditionReady is True on a BrokerGroup or AnalyzerSet when every pod runs the
// current spec and serves requests, and on a PeriodPolicy when servers can use it.
// A BrokerGroup also has a leader, exactly its replicas as voters, all caught up, and
// its place in its cluster.
const ConditionReady = "Ready"

// ConditionDrained is present on a BrokerGroup that is draining or being deleted, and
// True when it holds nothing that a consumer still needs.
const ConditionDrained = "Drained"

// Reasons of the Drained condition.
const (
	ReasonEmpty        = "Empty"
	ReasonMessagesLeft = "MessagesLeft"
	ReasonRefused      = "Refused"
	ReasonUnknown      = "Unknown"
)

// Reasons why Ready is True.
const (
	ReasonServing  = "Serving"
	ReasonAccepted = "Accepted"
)

// Reasons why Ready is False for a while.
const (
	ReasonStarting   = "Starting"
	ReasonUpdating   = "Updating"
	ReasonStopping   = "Stopping"
	ReasonScaling    = "Scaling"
	ReasonCatchingUp = "CatchingUp"
	ReasonJoining    = "Joining"
)

// Reasons why Ready is False that may need a person.
const (
	ReasonClaimUnbound         = "ClaimUnbound"
	ReasonUnschedulable        = "Unschedulable"
	ReasonImagePullFailed      = "ImagePullFailed"
	ReasonContainerNotCreated  = "ContainerNotCreated"
	ReasonCrashLoop            = "CrashLoop"
	ReasonNotServing           = "NotServing"
	ReasonNoLeader             = "NoLeader"
	ReasonUnreachable          = "Unreachable"
	ReasonForeignVolume        = "ForeignVolume"
	ReasonPeriodPolicyNotFound = "PeriodPolicyNotFound"
	ReasonInvalidSpec          = "InvalidSpec"
	ReasonNameTaken            = "NameTaken"
	ReasonAPIError             = "APIError"
)
