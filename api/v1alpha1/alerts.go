package v1alpha1

// Alerts are rules over reports, and where their alerts go. A change restarts no pod.
type Alerts struct {
	// Delay is how long after its end a minute is complete, 40s by default.
	// +kubebuilder:validation:XValidation:rule="duration(self) <= duration('10m')",message="write at most 10m"
	// +optional
	Delay Duration `json:"delay,omitempty"`

	// Interval is the time between evaluations, which divides a minute. The default is 1m.
	// +optional
	Interval Duration `json:"interval,omitempty"`

	// Receivers are told when an alert fires and when it recovers.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Receivers []Receiver `json:"receivers,omitempty"`

	// Rules each watch one measure, minute by minute.
	// +listType=map
	// +listMapKey=alert
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Rules []AlertRule `json:"rules,omitempty"`
}

// AlertKind is the report that a rule watches.
//
// +kubebuilder:validation:Enum=transaction;event;business;heartbeat;exception
type AlertKind string

// AlertLevel is how grave an alert is.
//
// +kubebuilder:validation:Enum=warning;error
type AlertLevel string

// AlertName names a rule or a receiver.
//
// +kubebuilder:validation:MaxLength=127
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-._A-Za-z0-9]*$`
type AlertName string

// Receiver is where alerts go.
//
// +kubebuilder:validation:XValidation:rule="has(self.alertmanager) != has(self.webhook)",message="write either alertmanager or webhook"
type Receiver struct {
	Name AlertName `json:"name"`

	// Alertmanager is the base URL of a Prometheus Alertmanager.
	// +kubebuilder:validation:Pattern=`^https?://\S+$`
	// +optional
	Alertmanager string `json:"alertmanager,omitempty"`

	// Webhook is a URL that is posted JSON.
	// +kubebuilder:validation:Pattern=`^https?://\S+$`
	// +optional
	Webhook string `json:"webhook,omitempty"`

	// TokenKey is the key of a bearer token in the Secret millrace-tokens.
	// +optional
	TokenKey TokenKey `json:"tokenKey,omitempty"`

	// Domains chooses the alerts by domain. Empty means all.
	// +optional
	Domains Patterns `json:"domains,omitempty"`

	// Kinds chooses them by kind. Empty means all.
	// +listType=set
	// +optional
	Kinds []AlertKind `json:"kinds,omitempty"`

	// Levels chooses them by level. Empty means all.
	// +listType=set
	// +optional
	Levels []AlertLevel `json:"levels,omitempty"`

	// Repeat is how often a webhook is reminded of an alert that still fires. The default is never.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m')",message="write at least 1m"
	// +optional
	Repeat Duration `json:"repeat,omitempty"`
}

// AlertRule watches one measure.
//
// +kubebuilder:validation:XValidation:rule="has(self.type) || !(self.kind in ['transaction', 'event'])",message="a transaction or event rule needs a type"
// +kubebuilder:validation:XValidation:rule="has(self.name) || !(self.kind in ['business', 'heartbeat'])",message="a business or heartbeat rule needs a name"
type AlertRule struct {
	// Alert names the rule, and is the alertname of its alerts.
	Alert AlertName `json:"alert"`

	// +kubebuilder:validation:MaxLength=16
	Kind AlertKind `json:"kind"`

	// Domain is a pattern. Each domain that it matches has alerts of its own.
	// +kubebuilder:validation:MinLength=1
	Domain string `json:"domain"`

	// Type is the type of a transaction or event, or a heartbeat's extension.
	// +optional
	Type string `json:"type,omitempty"`

	// Name is that of a transaction, event, metric, heartbeat detail or exception. For a
	// transaction, event or exception, empty stands for all names together.
	// +optional
	Name string `json:"name,omitempty"`

	// Exclude holds the names that "all names" leaves out.
	// +optional
	Exclude Patterns `json:"exclude,omitempty"`

	// Measure is count by default, and avg for a heartbeat.
	// +kubebuilder:validation:Enum=count;sum;avg;max;failRatio
	// +optional
	Measure string `json:"measure,omitempty"`

	// Baseline is what AscVal, DescVal, AscPer and DescPer compare with. The default is week.
	// +kubebuilder:validation:Enum=week;day
	// +optional
	Baseline string `json:"baseline,omitempty"`

	// Conditions fire the rule, any one of them.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Conditions []AlertCondition `json:"conditions"`
}

// TimeOfDay is a time such as "09:00", in the PeriodPolicy's time zone.
//
// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
type TimeOfDay string

// AlertCondition holds when all its tests do.
type AlertCondition struct {
	// Minutes is how many of the latest complete minutes are tested, 1 by default.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=60
	// +optional
	Minutes int32 `json:"minutes,omitempty"`

	// Level is warning by default.
	// +optional
	Level AlertLevel `json:"level,omitempty"`

	// From and Until limit the condition to a time of day, which may span midnight.
	// +optional
	From TimeOfDay `json:"from,omitempty"`
	// +optional
	Until TimeOfDay `json:"until,omitempty"`

	// Tests gives a threshold to each of CAT's tests that applies: MaxVal, MinVal, SumMaxVal,
	// SumMinVal, AscVal, DescVal, AscPer, DescPer, FluAscPer and FluDescPer.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=10
	Tests map[string]float64 `json:"tests"`
}
