---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: periodpolicies.millrace.dev
spec:
  group: millrace.dev
  names:
    categories:
    - millrace
    kind: PeriodPolicy
    listKind: PeriodPolicyList
    plural: periodpolicies
    shortNames:
    - pp
    singular: periodpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.duration
      name: Duration
      type: string
    - jsonPath: .spec.grace
      name: Grace
      type: string
    - jsonPath: .spec.retention.traces
      name: Traces
      type: string
    - jsonPath: .spec.retention.reports
      name: Reports
      type: string
    - jsonPath: .status.usedBy
      name: Used By
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PeriodPolicy says how time is cut into reports, and how long they are kept. A
          change restarts no pod.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: PeriodPolicySpec describes periods and retention.
            properties:
              ahead:
                default: 3m
                description: Ahead is how long before its start a period opens, for
                  clients whose clocks run fast.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: write whole hours, minutes and seconds, such as 72h or
                    1m30s; a day is 24h
                  rule: size(self) > 0 && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
              duration:
                default: 1h
                description: 'Duration is the length of a period: whole minutes that
                  divide a day.'
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: write whole minutes that divide a day, such as 1m, 15m,
                    1h or 24h
                  rule: duration(self) >= duration('1m') && duration(self).getSeconds()
                    % 60 == 0 && 86400 % duration(self).getSeconds() == 0
                - message: write whole hours, minutes and seconds, such as 72h or
                    1m30s; a day is 24h
                  rule: size(self) > 0 && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
              grace:
                default: 3m
                description: Grace is how long after its end a period is sealed. A
                  later tree amends the sealed report.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: write whole hours, minutes and seconds, such as 72h or
                    1m30s; a day is 24h
                  rule: size(self) > 0 && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
              maxLateness:
                default: 24h
                description: MaxLateness is how late a tree may arrive. A later one
                  is counted as refused.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: write whole hours, minutes and seconds, such as 72h or
                    1m30s; a day is 24h
                  rule: size(self) > 0 && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
              retention:
                default: {}
                description: Retention says how long data is kept.
                properties:
                  reports:
                    default: 2160h
                    description: Reports is how long reports are kept. The default
                      is 90 days.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: write whole hours, minutes and seconds, such as 72h
                        or 1m30s; a day is 24h
                      rule: size(self) > 0 && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
                  traces:
                    default: 24h
                    description: Traces is how long raw trees are kept.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: write at least 1m
                      rule: duration(self) >= duration('1m')
                    - message: write whole hours, minutes and seconds, such as 72h
                        or 1m30s; a day is 24h
                      rule: size(self) > 0 && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')
                type: object
              timeZone:
                description: TimeZone is the IANA name of the zone in which days and
                  weeks begin. The default is UTC.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write an IANA name such as Asia/Shanghai or UTC
                  rule: self.matches('^[A-Z]') && self != 'Local' && timestamp('2020-01-01T00:00:00Z').getHours(self)
                    >= 0
            type: object
            x-kubernetes-validations:
            - fieldPath: .grace
              message: write a grace shorter than duration; it is 3m unless set
              rule: '!has(self.grace) || duration(self.grace) < duration(self.duration)'
            - fieldPath: .maxLateness
              message: write a maxLateness at least as long as grace
              rule: '!has(self.maxLateness) || duration(self.maxLateness) >= duration(self.grace)'
            - fieldPath: .retention.reports
              message: keep reports for at least one period
              rule: '!has(self.retention) || duration(self.retention.reports) >= duration(self.duration)'
          status:
            default:
              observedGeneration: -1
            description: PeriodPolicyStatus is the state of a policy.
            properties:
              conditions:
                description: Conditions has Ready, and others by kind. A message says
                  what is missing, and what to do.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: |-
                  ObservedGeneration is the generation of the spec that this status describes. It is -1
                  until the operator has seen the object, so that kstatus does not take that for finished.
                format: int64
                type: integer
              usedBy:
                description: UsedBy names the AnalyzerSets that refer to this policy.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
