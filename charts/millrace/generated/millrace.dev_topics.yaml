---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: topics.millrace.dev
spec:
  group: millrace.dev
  names:
    categories:
    - millrace
    kind: Topic
    listKind: TopicList
    plural: topics
    shortNames:
    - mtopic
    singular: topic
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.queues
      name: Queues
      type: integer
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
          Topic makes a topic in a cluster of BrokerGroups, or takes over one that exists, and keeps
          its settings as written here. A topic needs no such object. A change restarts no pod.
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
            description: TopicSpec describes a topic.
            properties:
              anonymous:
                description: |-
                  Anonymous opens the topic to clients without credentials, as if each BrokerGroup listed
                  it in access.anonymous.topics. The groups and networks there apply.
                type: boolean
              cluster:
                default: DefaultCluster
                description: Cluster is the spec.cluster of the BrokerGroups, in this
                  namespace, that hold the topic.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: start with a letter, and use only letters, digits, hyphens
                    and underscores
                  rule: self.matches('^[A-Za-z][-_A-Za-z0-9]*$')
                - message: 'cluster cannot be changed: create another Topic'
                  rule: self == oldSelf
              deletionPolicy:
                default: Keep
                description: DeletionPolicy says what becomes of the topic and its
                  messages when this object is deleted.
                enum:
                - Keep
                - Delete
                type: string
              paused:
                description: Paused keeps the operator from setting the topic's queues,
                  retry limit and pin. Deletion is not paused.
                type: boolean
              pin:
                description: |-
                  Pin names the only BrokerGroups that take the topic's sends, which ordering by key needs.
                  Without it all do. A change moves keys to other queues.
                items:
                  maxLength: 40
                  pattern: ^[a-z][-a-z0-9]*$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              queues:
                description: |-
                  Queues is how many take sends in each BrokerGroup. Without it a new topic gets 4, and
                  one that exists keeps its own. After it is lowered, the other queues are still consumed.
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: write queues from 1 to 1024
                  rule: self >= 1 && self <= 1024
              retryLimit:
                description: |-
                  RetryLimit is the most retries that any consumer group makes of a message before it
                  becomes a dead letter. Without it each group has its own limit.
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: write a retryLimit from 1 to 1000, or leave it out
                  rule: self >= 1 && self <= 1000
              topicName:
                description: |-
                  TopicName is for a name that an object cannot have, such as Order_Events. The default is
                  the object's. A dot and a vertical bar are the same character.
                maxLength: 127
                type: string
                x-kubernetes-validations:
                - message: use only letters, digits and any of - _ . |; names that
                    start with % are the broker's own
                  rule: self.matches('^[-_.|A-Za-z0-9][-_.|%A-Za-z0-9]*$')
            type: object
            x-kubernetes-validations:
            - message: 'topicName cannot be changed: create another Topic'
              rule: 'has(self.topicName) ? has(oldSelf.topicName) && self.topicName
                == oldSelf.topicName : !has(oldSelf.topicName)'
          status:
            default:
              observedGeneration: -1
            description: TopicStatus is the state of a topic.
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
              queues:
                description: Queues is how many take sends in each BrokerGroup.
                format: int32
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: 'a topic''s name has at most 127 characters: shorten this object''s,
            or write spec.topicName'
          rule: size(self.metadata.name) <= 127 || has(self.spec) && has(self.spec.topicName)
    served: true
    storage: true
    subresources:
      status: {}
