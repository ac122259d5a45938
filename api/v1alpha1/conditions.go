package v1alpha1

// ConditionReady is True on a BrokerGroup or AnalyzerSet when every pod runs the
// current spec and serves requests, and on a PeriodPolicy when servers can use it.
// A BrokerGroup also has a leader, exactly its replicas as voters, all caught up, and
// its place in its cluster.
const ConditionReady = "Ready"

// ConditionDrained is present on a BrokerGroup that is draining or being deleted, and
// True when it holds nothing that a consumer still needs.
const ConditionDrained = "Drained"

// Conditions of a BrokerGroup and an AnalyzerSet.
const (
	// ConditionAvailable is True while clients are served, whatever else is amiss.
	ConditionAvailable = "Available"
	// ConditionProgressing is True while Ready is False and should turn True by itself.
	ConditionProgressing = "Progressing"
	// ConditionDegraded is True while Ready is False for a fault, and not for a change under way.
	ConditionDegraded = "Degraded"
	// ConditionStorageHealthy turns False well before a pod refuses data for lack of room.
	ConditionStorageHealthy = "StorageHealthy"
)

// Conditions of an AnalyzerSet.
const (
	// ConditionPolicyApplied is True when every pod uses the periods and retention of its policy.
	ConditionPolicyApplied = "PolicyApplied"
	// ConditionCaughtUp is True while reports include all but the last moments' trees.
	ConditionCaughtUp = "CaughtUp"
)

// ConditionInUse is True on a PeriodPolicy that an AnalyzerSet refers to.
const ConditionInUse = "InUse"

// ConditionStalled is present on any kind, and True, only while nothing but a person can
// make it Ready. kstatus then reports a failure instead of waiting.
const ConditionStalled = "Stalled"

// Reasons of those conditions, beside the ones that they share with Ready.
const (
	ReasonAsExpected  = "AsExpected"
	ReasonNoReadyPod  = "NoReadyPod"
	ReasonDiskFilling = "DiskFilling"
	ReasonDiskFull    = "DiskFull"
	ReasonTracesCut   = "TracesCut"
	ReasonDiskDamaged = "DiskDamaged"
	ReasonReloading   = "Reloading"
	ReasonBehind      = "Behind"
	ReasonReferenced  = "Referenced"
	ReasonUnused      = "Unused"
)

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
	ReasonApplied  = "Applied"
)

// Reasons why Ready is False for a while.
const (
	ReasonStarting       = "Starting"
	ReasonUpdating       = "Updating"
	ReasonStopping       = "Stopping"
	ReasonScaling        = "Scaling"
	ReasonCatchingUp     = "CatchingUp"
	ReasonJoining        = "Joining"
	ReasonResizing       = "Resizing"
	ReasonRestoring      = "Restoring"
	ReasonAddressPending = "AddressPending"
	ReasonPaused         = "Paused"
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
	ReasonClaimNotGrown        = "ClaimNotGrown"
	ReasonRestoreFailed        = "RestoreFailed"
	ReasonFormatRefused        = "FormatRefused"
	ReasonPeriodPolicyNotFound = "PeriodPolicyNotFound"
	ReasonInvalidSpec          = "InvalidSpec"
	ReasonNameTaken            = "NameTaken"
	ReasonInvalidCertificate   = "InvalidCertificate"
	ReasonPartlyExternal       = "PartlyExternal"
	ReasonClusterNotFound      = "ClusterNotFound"
	ReasonDuplicate            = "Duplicate"
	ReasonAPIError             = "APIError"
)
