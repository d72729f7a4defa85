# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    duck.knative.dev/addressable: "true"
    knative.dev/crd-install: "true"
  name: brokers.eventing.knative.dev
spec:
  conversion:
    strategy: None
  group: eventing.knative.dev
  names:
    categories:
    - all
    - knative
    - eventing
    kind: Broker
    plural: brokers
    singular: broker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.address.url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Broker is a log of events that Triggers select from.
        properties:
          apiVersion:
            description: 'apiVersion defines the versioned schema of this representation
              of an object. Servers should convert recognized schemas to the latest
              internal value, and may reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
            type: string
          kind:
            description: 'kind is a string value representing the REST resource this
              object represents. Servers may infer this from the endpoint the client
              submits requests to. Cannot be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
            type: string
          metadata:
            type: object
          spec:
            description: BrokerSpec is the desired state of a Broker.
            properties:
              config:
                description: config names the ConfigMap that configures how the Broker
                  is stored.
                properties:
                  address:
                    description: address points to a specific Address Name.
                    type: string
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  group:
                    description: 'group of the API, without the version of the group.
                      This can be used as an alternative to the APIVersion, and then
                      resolved using ResolveGroup. Note: This API is EXPERIMENTAL
                      and might break anytime. For more details: https://github.com/knative/eventing/issues/5086'
                    type: string
                  kind:
                    description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                    type: string
                  name:
                    description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                    type: string
                  namespace:
                    description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                      This is optional field, it gets defaulted to the object holding
                      it if left out.'
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              delivery:
                description: delivery is inherited by the Broker's Triggers.
                properties:
                  backoffDelay:
                    description: The base delay d of backoffPolicy, in ISO 8601.
                    type: string
                  backoffJitter:
                    description: backoffJitter is the percentage by which a computed
                      wait may be shortened at random.
                    type: integer
                  backoffMax:
                    description: backoffMax caps computed waits.
                    type: string
                  backoffPolicy:
                    description: exponential waits d, 2d, 4d and so on; linear waits
                      0, d, 2d.
                    type: string
                  deadLetterSink:
                    description: The destination of an event that fails permanently.
                      Without one, the event is parked.
                    properties:
                      CACerts:
                        description: CACerts are Certification Authority (CA) certificates
                          in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                          If set, these CAs are appended to the set of CAs provided
                          by the Addressable target, if any.
                        type: string
                      audience:
                        description: audience is the OIDC audience. This need only
                          be set, if the target is not an Addressable and thus the
                          Audience can't be received from the Addressable itself.
                          In case the Addressable specifies an Audience too, the Destinations
                          Audience takes preference.
                        type: string
                      ref:
                        description: ref points to an Addressable.
                        properties:
                          address:
                            description: address points to a specific Address Name.
                            type: string
                          apiVersion:
                            description: API version of the referent.
                            type: string
                          group:
                            description: 'group of the API, without the version of
                              the group. This can be used as an alternative to the
                              APIVersion, and then resolved using ResolveGroup. Note:
                              This API is EXPERIMENTAL and might break anytime. For
                              more details: https://github.com/knative/eventing/issues/5086'
                            type: string
                          kind:
                            description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                            type: string
                          name:
                            description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                            type: string
                          namespace:
                            description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                              This is optional field, it gets defaulted to the object
                              holding it if left out.'
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      uri:
                        description: uri can be an absolute URL(non-empty scheme and
                          non-empty host) pointing to the target or a relative URI.
                          Relative URIs will be resolved using the base URI retrieved
                          from Ref.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  deduplicationWindow:
                    description: deduplicationWindow is how long a Channel or Broker
                      remembers a source and id.
                    type: string
                  enabled:
                    description: enabled pauses delivery when false.
                    type: boolean
                  endPosition:
                    description: endPosition is the last position that a Subscription
                      or Trigger sends.
                    x-kubernetes-int-or-string: true
                  format:
                    description: 'binary or json: the content mode in which events
                      are sent.'
                    type: string
                  maxBatchSize:
                    description: maxBatchSize is the maximum number of events in one
                      request.
                    type: integer
                  maxBatchWait:
                    description: maxBatchWait is how long a batch waits to fill.
                    type: string
                  maxConcurrency:
                    description: maxConcurrency is the maximum number of requests
                      in flight, per replica.
                    type: integer
                  order:
                    description: order is unordered, keyed or ordered.
                    type: string
                  rateLimit:
                    description: rateLimit is the maximum number of requests per second,
                      per replica.
                    type: number
                  retry:
                    description: The maximum number of retries after the first attempt.
                    type: integer
                  retryAfterMax:
                    description: 'The longest Retry-After that is honoured, in ISO
                      8601. Gate: delivery-retryafter.'
                    type: string
                  startPosition:
                    description: startPosition seeks a Subscription or Trigger to
                      a position, once.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: 'The timeout of one attempt, in ISO 8601. Gate: delivery-timeout.'
                    type: string
                  ttl:
                    description: ttl is the time from acceptance after which an event
                      expires.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: BrokerStatus is the observed state of a Broker.
            properties:
              address:
                description: address is a single Addressable address. If Addresses
                  is present, Address will be ignored by clients.
                properties:
                  CACerts:
                    description: CACerts is the Certification Authority (CA) certificates
                      in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                    type: string
                  audience:
                    description: audience is the OIDC audience for this address.
                    type: string
                  name:
                    description: name is the name of the address.
                    type: string
                  url:
                    description: The URL.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              addresses:
                description: addresses is a list of addresses for different protocols
                  (HTTP and HTTPS) If Addresses is present, Address must be ignored
                  by clients.
                items:
                  description: Addressable provides a generic mechanism for a custom
                    resource definition to indicate a destination for message delivery.
                    Addressable is the schema for the destination information. This
                    is typically stored in the object's `status`, as this information
                    may be generated by the controller.
                  properties:
                    CACerts:
                      description: CACerts is the Certification Authority (CA) certificates
                        in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                      type: string
                    audience:
                      description: audience is the OIDC audience for this address.
                      type: string
                    name:
                      description: name is the name of the address.
                      type: string
                    url:
                      description: The URL.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              annotations:
                additionalProperties:
                  type: string
                description: annotations is additional Status fields for the Resource
                  to save some additional State as well as convey more information
                  to the user. This is roughly akin to Annotations on any k8s resource,
                  just the reconciler conveying richer information outwards.
                type: object
              conditions:
                description: conditions the latest available observations of a resource's
                  current state.
                items:
                  description: 'Condition defines a readiness condition for a Knative
                    resource. See: https://github.com/kubernetes/community/blob/master/contributors/devel/sig-architecture/api-conventions.md#typical-status-properties'
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. We use VolatileTime
                        in place of metav1.Time to exclude this from creating equality.Semantic
                        differences (all other things held constant).
                      type: string
                    message:
                      description: A human readable message indicating details about
                        the transition.
                      type: string
                    reason:
                      description: The reason for the condition's last transition.
                      type: string
                    severity:
                      description: severity with which to treat failures of this type
                        of condition. When this is not specified, it defaults to Error.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deadLetterSinkAudience:
                description: deadLetterSinkAudience is the OIDC audience of the DeadLetterSink
                type: string
              deadLetterSinkCACerts:
                description: deadLetterSinkCACerts are Certification Authority (CA)
                  certificates in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                type: string
              deadLetterSinkUri:
                description: DeadLetterSink is a KReference that is the reference
                  to the native, platform specific channel where failed events are
                  sent to.
                type: string
              observedGeneration:
                description: observedGeneration is the 'Generation' of the Service
                  that was last processed by the controller.
                type: integer
              policies:
                description: policies holds the list of applied EventPolicies
                items:
                  description: AppliedEventPolicyRef is the reference to an EventPolicy
                  properties:
                    apiVersion:
                      description: apiVersion of the applied EventPolicy. This indicates,
                        which version of EventPolicy is supported by the resource.
                      type: string
                    name:
                      description: name of the applied EventPolicy
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    knative.dev/crd-install: "true"
  name: triggers.eventing.knative.dev
spec:
  conversion:
    strategy: None
  group: eventing.knative.dev
  names:
    categories:
    - all
    - knative
    - eventing
    kind: Trigger
    plural: triggers
    singular: trigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.broker
      name: Broker
      type: string
    - jsonPath: .status.subscriberUri
      name: Subscriber_URI
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enabled")].status
      name: Enabled
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Trigger sends those of a Broker's events that match to a subscriber.
        properties:
          apiVersion:
            description: 'apiVersion defines the versioned schema of this representation
              of an object. Servers should convert recognized schemas to the latest
              internal value, and may reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
            type: string
          kind:
            description: 'kind is a string value representing the REST resource this
              object represents. Servers may infer this from the endpoint the client
              submits requests to. Cannot be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
            type: string
          metadata:
            type: object
          spec:
            description: TriggerSpec is the desired state of a Trigger.
            properties:
              broker:
                description: broker names a Broker in the Trigger's namespace.
                type: string
              brokerRef:
                description: brokerRef is an alternative to broker.
                properties:
                  address:
                    description: address points to a specific Address Name.
                    type: string
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  group:
                    description: 'group of the API, without the version of the group.
                      This can be used as an alternative to the APIVersion, and then
                      resolved using ResolveGroup. Note: This API is EXPERIMENTAL
                      and might break anytime. For more details: https://github.com/knative/eventing/issues/5086'
                    type: string
                  kind:
                    description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                    type: string
                  name:
                    description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                    type: string
                  namespace:
                    description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                      This is optional field, it gets defaulted to the object holding
                      it if left out.'
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              delivery:
                description: delivery configures how events are sent and retried.
                properties:
                  backoffDelay:
                    description: The base delay d of backoffPolicy, in ISO 8601.
                    type: string
                  backoffJitter:
                    description: backoffJitter is the percentage by which a computed
                      wait may be shortened at random.
                    type: integer
                  backoffMax:
                    description: backoffMax caps computed waits.
                    type: string
                  backoffPolicy:
                    description: exponential waits d, 2d, 4d and so on; linear waits
                      0, d, 2d.
                    type: string
                  deadLetterSink:
                    description: The destination of an event that fails permanently.
                      Without one, the event is parked.
                    properties:
                      CACerts:
                        description: CACerts are Certification Authority (CA) certificates
                          in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                          If set, these CAs are appended to the set of CAs provided
                          by the Addressable target, if any.
                        type: string
                      audience:
                        description: audience is the OIDC audience. This need only
                          be set, if the target is not an Addressable and thus the
                          Audience can't be received from the Addressable itself.
                          In case the Addressable specifies an Audience too, the Destinations
                          Audience takes preference.
                        type: string
                      ref:
                        description: ref points to an Addressable.
                        properties:
                          address:
                            description: address points to a specific Address Name.
                            type: string
                          apiVersion:
                            description: API version of the referent.
                            type: string
                          group:
                            description: 'group of the API, without the version of
                              the group. This can be used as an alternative to the
                              APIVersion, and then resolved using ResolveGroup. Note:
                              This API is EXPERIMENTAL and might break anytime. For
                              more details: https://github.com/knative/eventing/issues/5086'
                            type: string
                          kind:
                            description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                            type: string
                          name:
                            description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                            type: string
                          namespace:
                            description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                              This is optional field, it gets defaulted to the object
                              holding it if left out.'
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      uri:
                        description: uri can be an absolute URL(non-empty scheme and
                          non-empty host) pointing to the target or a relative URI.
                          Relative URIs will be resolved using the base URI retrieved
                          from Ref.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  deduplicationWindow:
                    description: deduplicationWindow is how long a Channel or Broker
                      remembers a source and id.
                    type: string
                  enabled:
                    description: enabled pauses delivery when false.
                    type: boolean
                  endPosition:
                    description: endPosition is the last position that a Subscription
                      or Trigger sends.
                    x-kubernetes-int-or-string: true
                  format:
                    description: 'binary or json: the content mode in which events
                      are sent.'
                    type: string
                  maxBatchSize:
                    description: maxBatchSize is the maximum number of events in one
                      request.
                    type: integer
                  maxBatchWait:
                    description: maxBatchWait is how long a batch waits to fill.
                    type: string
                  maxConcurrency:
                    description: maxConcurrency is the maximum number of requests
                      in flight, per replica.
                    type: integer
                  order:
                    description: order is unordered, keyed or ordered.
                    type: string
                  rateLimit:
                    description: rateLimit is the maximum number of requests per second,
                      per replica.
                    type: number
                  retry:
                    description: The maximum number of retries after the first attempt.
                    type: integer
                  retryAfterMax:
                    description: 'The longest Retry-After that is honoured, in ISO
                      8601. Gate: delivery-retryafter.'
                    type: string
                  startPosition:
                    description: startPosition seeks a Subscription or Trigger to
                      a position, once.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: 'The timeout of one attempt, in ISO 8601. Gate: delivery-timeout.'
                    type: string
                  ttl:
                    description: ttl is the time from acceptance after which an event
                      expires.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              filter:
                description: filter is used only if filters is empty.
                properties:
                  attributes:
                    additionalProperties:
                      type: string
                    description: attributes must all be present and equal. An empty
                      value accepts any.
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              filters:
                description: filters must all match.
                items:
                  description: Expression is one entry of a Trigger's filters. Exactly
                    one dialect is set.
                  properties:
                    all:
                      description: all lists filters that must all match.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    any:
                      description: any lists filters of which one must match.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    cesql:
                      description: cesql is a CloudEvents SQL expression that must
                        be true.
                      type: string
                    exact:
                      additionalProperties:
                        type: string
                      description: exact requires attributes to equal these values.
                      type: object
                    not:
                      description: not is a filter that must not match.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    prefix:
                      additionalProperties:
                        type: string
                      description: prefix requires attributes to begin with these
                        values.
                      type: object
                    suffix:
                      additionalProperties:
                        type: string
                      description: suffix requires attributes to end with these values.
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              subscriber:
                description: subscriber receives the events.
                properties:
                  CACerts:
                    description: CACerts are Certification Authority (CA) certificates
                      in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                      If set, these CAs are appended to the set of CAs provided by
                      the Addressable target, if any.
                    type: string
                  audience:
                    description: audience is the OIDC audience. This need only be
                      set, if the target is not an Addressable and thus the Audience
                      can't be received from the Addressable itself. In case the Addressable
                      specifies an Audience too, the Destinations Audience takes preference.
                    type: string
                  ref:
                    description: ref points to an Addressable.
                    properties:
                      address:
                        description: address points to a specific Address Name.
                        type: string
                      apiVersion:
                        description: API version of the referent.
                        type: string
                      group:
                        description: 'group of the API, without the version of the
                          group. This can be used as an alternative to the APIVersion,
                          and then resolved using ResolveGroup. Note: This API is
                          EXPERIMENTAL and might break anytime. For more details:
                          https://github.com/knative/eventing/issues/5086'
                        type: string
                      kind:
                        description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                        type: string
                      name:
                        description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                        type: string
                      namespace:
                        description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                          This is optional field, it gets defaulted to the object
                          holding it if left out.'
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  uri:
                    description: uri can be an absolute URL(non-empty scheme and non-empty
                      host) pointing to the target or a relative URI. Relative URIs
                      will be resolved using the base URI retrieved from Ref.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: TriggerStatus is the observed state of a Trigger.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: annotations is additional Status fields for the Resource
                  to save some additional State as well as convey more information
                  to the user. This is roughly akin to Annotations on any k8s resource,
                  just the reconciler conveying richer information outwards.
                type: object
              auth:
                description: auth is the identity that is presented to destinations.
                properties:
                  serviceAccountName:
                    description: serviceAccountName is the name of the generated service
                      account used for this components OIDC authentication.
                    type: string
                  serviceAccountNames:
                    description: serviceAccountNames is the list of names of the generated
                      service accounts used for this components OIDC authentication.
                      This list can have len() > 1, when the component uses multiple
                      identities (e.g. in case of a Parallel).
                    items:
                      type: string
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: conditions the latest available observations of a resource's
                  current state.
                items:
                  description: 'Condition defines a readiness condition for a Knative
                    resource. See: https://github.com/kubernetes/community/blob/master/contributors/devel/sig-architecture/api-conventions.md#typical-status-properties'
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. We use VolatileTime
                        in place of metav1.Time to exclude this from creating equality.Semantic
                        differences (all other things held constant).
                      type: string
                    message:
                      description: A human readable message indicating details about
                        the transition.
                      type: string
                    reason:
                      description: The reason for the condition's last transition.
                      type: string
                    severity:
                      description: severity with which to treat failures of this type
                        of condition. When this is not specified, it defaults to Error.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deadLetterSinkAudience:
                description: deadLetterSinkAudience is the OIDC audience of the DeadLetterSink
                type: string
              deadLetterSinkCACerts:
                description: deadLetterSinkCACerts are Certification Authority (CA)
                  certificates in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                type: string
              deadLetterSinkUri:
                description: DeadLetterSink is a KReference that is the reference
                  to the native, platform specific channel where failed events are
                  sent to.
                type: string
              observedGeneration:
                description: observedGeneration is the 'Generation' of the Service
                  that was last processed by the controller.
                type: integer
              subscriberAudience:
                description: subscriberAudience is the token audience that the subscriber
                  requires.
                type: string
              subscriberCACerts:
                description: subscriberCACerts are the PEM certificates to trust for
                  the subscriber.
                type: string
              subscriberUri:
                description: subscriberUri is the resolved URL of the subscriber.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    duck.knative.dev/addressable: "true"
    knative.dev/crd-install: "true"
    messaging.knative.dev/subscribable: "true"
  name: channels.messaging.knative.dev
spec:
  conversion:
    strategy: None
  group: messaging.knative.dev
  names:
    categories:
    - all
    - knative
    - messaging
    kind: Channel
    plural: channels
    shortNames:
    - ch
    singular: channel
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.address.url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Channel is a log of events, stored as the kind that its template
          names.
        properties:
          apiVersion:
            description: 'apiVersion defines the versioned schema of this representation
              of an object. Servers should convert recognized schemas to the latest
              internal value, and may reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
            type: string
          kind:
            description: 'kind is a string value representing the REST resource this
              object represents. Servers may infer this from the endpoint the client
              submits requests to. Cannot be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
            type: string
          metadata:
            type: object
          spec:
            description: ChannelSpec is the desired state of a Channel.
            properties:
              channelTemplate:
                description: channelTemplate names the kind that stores the Channel.
                properties:
                  apiVersion:
                    description: 'apiVersion defines the versioned schema of this
                      representation of an object. Servers should convert recognized
                      schemas to the latest internal value, and may reject unrecognized
                      values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
                    type: string
                  kind:
                    description: 'kind is a string value representing the REST resource
                      this object represents. Servers may infer this from the endpoint
                      the client submits requests to. Cannot be updated. In CamelCase.
                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                    type: string
                  spec:
                    description: BackendChannelSpec is the spec of a backend's channel
                      kind. In JSON the backend's own fields are inlined with the
                      shared ones.
                    properties:
                      delivery:
                        description: delivery is inherited by the channel's Subscriptions.
                        properties:
                          backoffDelay:
                            description: The base delay d of backoffPolicy, in ISO
                              8601.
                            type: string
                          backoffJitter:
                            description: backoffJitter is the percentage by which
                              a computed wait may be shortened at random.
                            type: integer
                          backoffMax:
                            description: backoffMax caps computed waits.
                            type: string
                          backoffPolicy:
                            description: exponential waits d, 2d, 4d and so on; linear
                              waits 0, d, 2d.
                            type: string
                          deadLetterSink:
                            description: The destination of an event that fails permanently.
                              Without one, the event is parked.
                            properties:
                              CACerts:
                                description: CACerts are Certification Authority (CA)
                                  certificates in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                                  If set, these CAs are appended to the set of CAs
                                  provided by the Addressable target, if any.
                                type: string
                              audience:
                                description: audience is the OIDC audience. This need
                                  only be set, if the target is not an Addressable
                                  and thus the Audience can't be received from the
                                  Addressable itself. In case the Addressable specifies
                                  an Audience too, the Destinations Audience takes
                                  preference.
                                type: string
                              ref:
                                description: ref points to an Addressable.
                                properties:
                                  address:
                                    description: address points to a specific Address
                                      Name.
                                    type: string
                                  apiVersion:
                                    description: API version of the referent.
                                    type: string
                                  group:
                                    description: 'group of the API, without the version
                                      of the group. This can be used as an alternative
                                      to the APIVersion, and then resolved using ResolveGroup.
                                      Note: This API is EXPERIMENTAL and might break
                                      anytime. For more details: https://github.com/knative/eventing/issues/5086'
                                    type: string
                                  kind:
                                    description: 'kind of the referent. More info:
                                      https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                                    type: string
                                  name:
                                    description: 'name of the referent. More info:
                                      https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                                    type: string
                                  namespace:
                                    description: 'namespace of the referent. More
                                      info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                                      This is optional field, it gets defaulted to
                                      the object holding it if left out.'
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              uri:
                                description: uri can be an absolute URL(non-empty
                                  scheme and non-empty host) pointing to the target
                                  or a relative URI. Relative URIs will be resolved
                                  using the base URI retrieved from Ref.
                                type: string
                            type: object
                            x-kubernetes-map-type: atomic
                            x-kubernetes-preserve-unknown-fields: true
                          deduplicationWindow:
                            description: deduplicationWindow is how long a Channel
                              or Broker remembers a source and id.
                            type: string
                          enabled:
                            description: enabled pauses delivery when false.
                            type: boolean
                          endPosition:
                            description: endPosition is the last position that a Subscription
                              or Trigger sends.
                            x-kubernetes-int-or-string: true
                          format:
                            description: 'binary or json: the content mode in which
                              events are sent.'
                            type: string
                          maxBatchSize:
                            description: maxBatchSize is the maximum number of events
                              in one request.
                            type: integer
                          maxBatchWait:
                            description: maxBatchWait is how long a batch waits to
                              fill.
                            type: string
                          maxConcurrency:
                            description: maxConcurrency is the maximum number of requests
                              in flight, per replica.
                            type: integer
                          order:
                            description: order is unordered, keyed or ordered.
                            type: string
                          rateLimit:
                            description: rateLimit is the maximum number of requests
                              per second, per replica.
                            type: number
                          retry:
                            description: The maximum number of retries after the first
                              attempt.
                            type: integer
                          retryAfterMax:
                            description: 'The longest Retry-After that is honoured,
                              in ISO 8601. Gate: delivery-retryafter.'
                            type: string
                          startPosition:
                            description: startPosition seeks a Subscription or Trigger
                              to a position, once.
                            x-kubernetes-int-or-string: true
                          timeout:
                            description: 'The timeout of one attempt, in ISO 8601.
                              Gate: delivery-timeout.'
                            type: string
                          ttl:
                            description: ttl is the time from acceptance after which
                              an event expires.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      subscribers:
                        description: subscribers is written by the controller, from
                          Subscriptions.
                        items:
                          description: SubscriberSpec is a resolved Subscription,
                            as its channel holds it.
                          properties:
                            auth:
                              description: auth is the identity that is presented
                                to destinations.
                              properties:
                                serviceAccountName:
                                  description: serviceAccountName is the name of the
                                    generated service account used for this components
                                    OIDC authentication.
                                  type: string
                                serviceAccountNames:
                                  description: serviceAccountNames is the list of
                                    names of the generated service accounts used for
                                    this components OIDC authentication. This list
                                    can have len() > 1, when the component uses multiple
                                    identities (e.g. in case of a Parallel).
                                  items:
                                    type: string
                                  type: array
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            delivery:
                              description: delivery configures how events are sent
                                and retried.
                              properties:
                                backoffDelay:
                                  description: The base delay d of backoffPolicy,
                                    in ISO 8601.
                                  type: string
                                backoffJitter:
                                  description: backoffJitter is the percentage by
                                    which a computed wait may be shortened at random.
                                  type: integer
                                backoffMax:
                                  description: backoffMax caps computed waits.
                                  type: string
                                backoffPolicy:
                                  description: exponential waits d, 2d, 4d and so
                                    on; linear waits 0, d, 2d.
                                  type: string
                                deadLetterSink:
                                  description: The destination of an event that fails
                                    permanently. Without one, the event is parked.
                                  properties:
                                    CACerts:
                                      description: CACerts are Certification Authority
                                        (CA) certificates in PEM format according
                                        to https://www.rfc-editor.org/rfc/rfc7468.
                                        If set, these CAs are appended to the set
                                        of CAs provided by the Addressable target,
                                        if any.
                                      type: string
                                    audience:
                                      description: audience is the OIDC audience.
                                        This need only be set, if the target is not
                                        an Addressable and thus the Audience can't
                                        be received from the Addressable itself. In
                                        case the Addressable specifies an Audience
                                        too, the Destinations Audience takes preference.
                                      type: string
                                    ref:
                                      description: ref points to an Addressable.
                                      properties:
                                        address:
                                          description: address points to a specific
                                            Address Name.
                                          type: string
                                        apiVersion:
                                          description: API version of the referent.
                                          type: string
                                        group:
                                          description: 'group of the API, without
                                            the version of the group. This can be
                                            used as an alternative to the APIVersion,
                                            and then resolved using ResolveGroup.
                                            Note: This API is EXPERIMENTAL and might
                                            break anytime. For more details: https://github.com/knative/eventing/issues/5086'
                                          type: string
                                        kind:
                                          description: 'kind of the referent. More
                                            info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                                          type: string
                                        name:
                                          description: 'name of the referent. More
                                            info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                                          type: string
                                        namespace:
                                          description: 'namespace of the referent.
                                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                                            This is optional field, it gets defaulted
                                            to the object holding it if left out.'
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    uri:
                                      description: uri can be an absolute URL(non-empty
                                        scheme and non-empty host) pointing to the
                                        target or a relative URI. Relative URIs will
                                        be resolved using the base URI retrieved from
                                        Ref.
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                  x-kubernetes-preserve-unknown-fields: true
                                deduplicationWindow:
                                  description: deduplicationWindow is how long a Channel
                                    or Broker remembers a source and id.
                                  type: string
                                enabled:
                                  description: enabled pauses delivery when false.
                                  type: boolean
                                endPosition:
                                  description: endPosition is the last position that
                                    a Subscription or Trigger sends.
                                  x-kubernetes-int-or-string: true
                                format:
                                  description: 'binary or json: the content mode in
                                    which events are sent.'
                                  type: string
                                maxBatchSize:
                                  description: maxBatchSize is the maximum number
                                    of events in one request.
                                  type: integer
                                maxBatchWait:
                                  description: maxBatchWait is how long a batch waits
                                    to fill.
                                  type: string
                                maxConcurrency:
                                  description: maxConcurrency is the maximum number
                                    of requests in flight, per replica.
                                  type: integer
                                order:
                                  description: order is unordered, keyed or ordered.
                                  type: string
                                rateLimit:
                                  description: rateLimit is the maximum number of
                                    requests per second, per replica.
                                  type: number
                                retry:
                                  description: The maximum number of retries after
                                    the first attempt.
                                  type: integer
                                retryAfterMax:
                                  description: 'The longest Retry-After that is honoured,
                                    in ISO 8601. Gate: delivery-retryafter.'
                                  type: string
                                startPosition:
                                  description: startPosition seeks a Subscription
                                    or Trigger to a position, once.
                                  x-kubernetes-int-or-string: true
                                timeout:
                                  description: 'The timeout of one attempt, in ISO
                                    8601. Gate: delivery-timeout.'
                                  type: string
                                ttl:
                                  description: ttl is the time from acceptance after
                                    which an event expires.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            generation:
                              description: generation is the generation of the Subscription.
                              type: integer
                            name:
                              description: name is the name of the Subscription.
                              type: string
                            replyAudience:
                              description: replyAudience is the token audience that
                                the reply target requires.
                              type: string
                            replyCACerts:
                              description: replyCACerts are the PEM certificates to
                                trust for the reply target.
                              type: string
                            replyUri:
                              description: replyUri is the resolved URL of the reply
                                target.
                              type: string
                            subscriberAudience:
                              description: subscriberAudience is the token audience
                                that the subscriber requires.
                              type: string
                            subscriberCACerts:
                              description: subscriberCACerts are the PEM certificates
                                to trust for the subscriber.
                              type: string
                            subscriberUri:
                              description: subscriberUri is the resolved URL of the
                                subscriber.
                              type: string
                            uid:
                              description: uid is the UID of the Subscription.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              delivery:
                description: delivery is inherited by the channel's Subscriptions.
                properties:
                  backoffDelay:
                    description: The base delay d of backoffPolicy, in ISO 8601.
                    type: string
                  backoffJitter:
                    description: backoffJitter is the percentage by which a computed
                      wait may be shortened at random.
                    type: integer
                  backoffMax:
                    description: backoffMax caps computed waits.
                    type: string
                  backoffPolicy:
                    description: exponential waits d, 2d, 4d and so on; linear waits
                      0, d, 2d.
                    type: string
                  deadLetterSink:
                    description: The destination of an event that fails permanently.
                      Without one, the event is parked.
                    properties:
                      CACerts:
                        description: CACerts are Certification Authority (CA) certificates
                          in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                          If set, these CAs are appended to the set of CAs provided
                          by the Addressable target, if any.
                        type: string
                      audience:
                        description: audience is the OIDC audience. This need only
                          be set, if the target is not an Addressable and thus the
                          Audience can't be received from the Addressable itself.
                          In case the Addressable specifies an Audience too, the Destinations
                          Audience takes preference.
                        type: string
                      ref:
                        description: ref points to an Addressable.
                        properties:
                          address:
                            description: address points to a specific Address Name.
                            type: string
                          apiVersion:
                            description: API version of the referent.
                            type: string
                          group:
                            description: 'group of the API, without the version of
                              the group. This can be used as an alternative to the
                              APIVersion, and then resolved using ResolveGroup. Note:
                              This API is EXPERIMENTAL and might break anytime. For
                              more details: https://github.com/knative/eventing/issues/5086'
                            type: string
                          kind:
                            description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                            type: string
                          name:
                            description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                            type: string
                          namespace:
                            description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                              This is optional field, it gets defaulted to the object
                              holding it if left out.'
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      uri:
                        description: uri can be an absolute URL(non-empty scheme and
                          non-empty host) pointing to the target or a relative URI.
                          Relative URIs will be resolved using the base URI retrieved
                          from Ref.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  deduplicationWindow:
                    description: deduplicationWindow is how long a Channel or Broker
                      remembers a source and id.
                    type: string
                  enabled:
                    description: enabled pauses delivery when false.
                    type: boolean
                  endPosition:
                    description: endPosition is the last position that a Subscription
                      or Trigger sends.
                    x-kubernetes-int-or-string: true
                  format:
                    description: 'binary or json: the content mode in which events
                      are sent.'
                    type: string
                  maxBatchSize:
                    description: maxBatchSize is the maximum number of events in one
                      request.
                    type: integer
                  maxBatchWait:
                    description: maxBatchWait is how long a batch waits to fill.
                    type: string
                  maxConcurrency:
                    description: maxConcurrency is the maximum number of requests
                      in flight, per replica.
                    type: integer
                  order:
                    description: order is unordered, keyed or ordered.
                    type: string
                  rateLimit:
                    description: rateLimit is the maximum number of requests per second,
                      per replica.
                    type: number
                  retry:
                    description: The maximum number of retries after the first attempt.
                    type: integer
                  retryAfterMax:
                    description: 'The longest Retry-After that is honoured, in ISO
                      8601. Gate: delivery-retryafter.'
                    type: string
                  startPosition:
                    description: startPosition seeks a Subscription or Trigger to
                      a position, once.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: 'The timeout of one attempt, in ISO 8601. Gate: delivery-timeout.'
                    type: string
                  ttl:
                    description: ttl is the time from acceptance after which an event
                      expires.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              subscribers:
                description: subscribers is written by the controller, from Subscriptions.
                items:
                  description: SubscriberSpec is a resolved Subscription, as its channel
                    holds it.
                  properties:
                    auth:
                      description: auth is the identity that is presented to destinations.
                      properties:
                        serviceAccountName:
                          description: serviceAccountName is the name of the generated
                            service account used for this components OIDC authentication.
                          type: string
                        serviceAccountNames:
                          description: serviceAccountNames is the list of names of
                            the generated service accounts used for this components
                            OIDC authentication. This list can have len() > 1, when
                            the component uses multiple identities (e.g. in case of
                            a Parallel).
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    delivery:
                      description: delivery configures how events are sent and retried.
                      properties:
                        backoffDelay:
                          description: The base delay d of backoffPolicy, in ISO 8601.
                          type: string
                        backoffJitter:
                          description: backoffJitter is the percentage by which a
                            computed wait may be shortened at random.
                          type: integer
                        backoffMax:
                          description: backoffMax caps computed waits.
                          type: string
                        backoffPolicy:
                          description: exponential waits d, 2d, 4d and so on; linear
                            waits 0, d, 2d.
                          type: string
                        deadLetterSink:
                          description: The destination of an event that fails permanently.
                            Without one, the event is parked.
                          properties:
                            CACerts:
                              description: CACerts are Certification Authority (CA)
                                certificates in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                                If set, these CAs are appended to the set of CAs provided
                                by the Addressable target, if any.
                              type: string
                            audience:
                              description: audience is the OIDC audience. This need
                                only be set, if the target is not an Addressable and
                                thus the Audience can't be received from the Addressable
                                itself. In case the Addressable specifies an Audience
                                too, the Destinations Audience takes preference.
                              type: string
                            ref:
                              description: ref points to an Addressable.
                              properties:
                                address:
                                  description: address points to a specific Address
                                    Name.
                                  type: string
                                apiVersion:
                                  description: API version of the referent.
                                  type: string
                                group:
                                  description: 'group of the API, without the version
                                    of the group. This can be used as an alternative
                                    to the APIVersion, and then resolved using ResolveGroup.
                                    Note: This API is EXPERIMENTAL and might break
                                    anytime. For more details: https://github.com/knative/eventing/issues/5086'
                                  type: string
                                kind:
                                  description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                                  type: string
                                name:
                                  description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                                  type: string
                                namespace:
                                  description: 'namespace of the referent. More info:
                                    https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                                    This is optional field, it gets defaulted to the
                                    object holding it if left out.'
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            uri:
                              description: uri can be an absolute URL(non-empty scheme
                                and non-empty host) pointing to the target or a relative
                                URI. Relative URIs will be resolved using the base
                                URI retrieved from Ref.
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-preserve-unknown-fields: true
                        deduplicationWindow:
                          description: deduplicationWindow is how long a Channel or
                            Broker remembers a source and id.
                          type: string
                        enabled:
                          description: enabled pauses delivery when false.
                          type: boolean
                        endPosition:
                          description: endPosition is the last position that a Subscription
                            or Trigger sends.
                          x-kubernetes-int-or-string: true
                        format:
                          description: 'binary or json: the content mode in which
                            events are sent.'
                          type: string
                        maxBatchSize:
                          description: maxBatchSize is the maximum number of events
                            in one request.
                          type: integer
                        maxBatchWait:
                          description: maxBatchWait is how long a batch waits to fill.
                          type: string
                        maxConcurrency:
                          description: maxConcurrency is the maximum number of requests
                            in flight, per replica.
                          type: integer
                        order:
                          description: order is unordered, keyed or ordered.
                          type: string
                        rateLimit:
                          description: rateLimit is the maximum number of requests
                            per second, per replica.
                          type: number
                        retry:
                          description: The maximum number of retries after the first
                            attempt.
                          type: integer
                        retryAfterMax:
                          description: 'The longest Retry-After that is honoured,
                            in ISO 8601. Gate: delivery-retryafter.'
                          type: string
                        startPosition:
                          description: startPosition seeks a Subscription or Trigger
                            to a position, once.
                          x-kubernetes-int-or-string: true
                        timeout:
                          description: 'The timeout of one attempt, in ISO 8601. Gate:
                            delivery-timeout.'
                          type: string
                        ttl:
                          description: ttl is the time from acceptance after which
                            an event expires.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    generation:
                      description: generation is the generation of the Subscription.
                      type: integer
                    name:
                      description: name is the name of the Subscription.
                      type: string
                    replyAudience:
                      description: replyAudience is the token audience that the reply
                        target requires.
                      type: string
                    replyCACerts:
                      description: replyCACerts are the PEM certificates to trust
                        for the reply target.
                      type: string
                    replyUri:
                      description: replyUri is the resolved URL of the reply target.
                      type: string
                    subscriberAudience:
                      description: subscriberAudience is the token audience that the
                        subscriber requires.
                      type: string
                    subscriberCACerts:
                      description: subscriberCACerts are the PEM certificates to trust
                        for the subscriber.
                      type: string
                    subscriberUri:
                      description: subscriberUri is the resolved URL of the subscriber.
                      type: string
                    uid:
                      description: uid is the UID of the Subscription.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: ChannelStatus is the observed state of a Channel.
            properties:
              address:
                description: address is a single Addressable address. If Addresses
                  is present, Address will be ignored by clients.
                properties:
                  CACerts:
                    description: CACerts is the Certification Authority (CA) certificates
                      in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                    type: string
                  audience:
                    description: audience is the OIDC audience for this address.
                    type: string
                  name:
                    description: name is the name of the address.
                    type: string
                  url:
                    description: The URL.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              addresses:
                description: addresses is a list of addresses for different protocols
                  (HTTP and HTTPS) If Addresses is present, Address must be ignored
                  by clients.
                items:
                  description: Addressable provides a generic mechanism for a custom
                    resource definition to indicate a destination for message delivery.
                    Addressable is the schema for the destination information. This
                    is typically stored in the object's `status`, as this information
                    may be generated by the controller.
                  properties:
                    CACerts:
                      description: CACerts is the Certification Authority (CA) certificates
                        in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                      type: string
                    audience:
                      description: audience is the OIDC audience for this address.
                      type: string
                    name:
                      description: name is the name of the address.
                      type: string
                    url:
                      description: The URL.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              annotations:
                additionalProperties:
                  type: string
                description: annotations is additional Status fields for the Resource
                  to save some additional State as well as convey more information
                  to the user. This is roughly akin to Annotations on any k8s resource,
                  just the reconciler conveying richer information outwards.
                type: object
              channel:
                description: channel is the backend's channel that stores this one.
                properties:
                  address:
                    description: address points to a specific Address Name.
                    type: string
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  group:
                    description: 'group of the API, without the version of the group.
                      This can be used as an alternative to the APIVersion, and then
                      resolved using ResolveGroup. Note: This API is EXPERIMENTAL
                      and might break anytime. For more details: https://github.com/knative/eventing/issues/5086'
                    type: string
                  kind:
                    description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                    type: string
                  name:
                    description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                    type: string
                  namespace:
                    description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                      This is optional field, it gets defaulted to the object holding
                      it if left out.'
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: conditions the latest available observations of a resource's
                  current state.
                items:
                  description: 'Condition defines a readiness condition for a Knative
                    resource. See: https://github.com/kubernetes/community/blob/master/contributors/devel/sig-architecture/api-conventions.md#typical-status-properties'
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. We use VolatileTime
                        in place of metav1.Time to exclude this from creating equality.Semantic
                        differences (all other things held constant).
                      type: string
                    message:
                      description: A human readable message indicating details about
                        the transition.
                      type: string
                    reason:
                      description: The reason for the condition's last transition.
                      type: string
                    severity:
                      description: severity with which to treat failures of this type
                        of condition. When this is not specified, it defaults to Error.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deadLetterSinkAudience:
                description: deadLetterSinkAudience is the OIDC audience of the DeadLetterSink
                type: string
              deadLetterSinkCACerts:
                description: deadLetterSinkCACerts are Certification Authority (CA)
                  certificates in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                type: string
              deadLetterSinkUri:
                description: DeadLetterSink is a KReference that is the reference
                  to the native, platform specific channel where failed events are
                  sent to.
                type: string
              observedGeneration:
                description: observedGeneration is the 'Generation' of the Service
                  that was last processed by the controller.
                type: integer
              policies:
                description: policies holds the list of applied EventPolicies
                items:
                  description: AppliedEventPolicyRef is the reference to an EventPolicy
                  properties:
                    apiVersion:
                      description: apiVersion of the applied EventPolicy. This indicates,
                        which version of EventPolicy is supported by the resource.
                      type: string
                    name:
                      description: name of the applied EventPolicy
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              subscribers:
                description: This is the list of subscription's statuses for this
                  channel.
                items:
                  description: SubscriberStatus defines the status of a single subscriber
                    to a Channel.
                  properties:
                    auth:
                      description: auth provides the relevant information for OIDC
                        authentication.
                      properties:
                        serviceAccountName:
                          description: serviceAccountName is the name of the generated
                            service account used for this components OIDC authentication.
                          type: string
                        serviceAccountNames:
                          description: serviceAccountNames is the list of names of
                            the generated service accounts used for this components
                            OIDC authentication. This list can have len() > 1, when
                            the component uses multiple identities (e.g. in case of
                            a Parallel).
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    message:
                      description: A human readable message indicating details of
                        Ready status.
                      type: string
                    observedGeneration:
                      description: Generation of the origin of the subscriber with
                        uid:UID.
                      type: integer
                    ready:
                      description: Status of the subscriber.
                      type: string
                    uid:
                      description: uid is used to understand the origin of the subscriber.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    knative.dev/crd-install: "true"
  name: subscriptions.messaging.knative.dev
spec:
  conversion:
    strategy: None
  group: messaging.knative.dev
  names:
    categories:
    - all
    - knative
    - messaging
    kind: Subscription
    plural: subscriptions
    shortNames:
    - sub
    singular: subscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.channel.name
      name: Channel
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enabled")].status
      name: Enabled
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Subscription sends all of a channel's events to a subscriber.
        properties:
          apiVersion:
            description: 'apiVersion defines the versioned schema of this representation
              of an object. Servers should convert recognized schemas to the latest
              internal value, and may reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
            type: string
          kind:
            description: 'kind is a string value representing the REST resource this
              object represents. Servers may infer this from the endpoint the client
              submits requests to. Cannot be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
            type: string
          metadata:
            type: object
          spec:
            description: SubscriptionSpec is the desired state of a Subscription.
            properties:
              channel:
                description: channel is in the Subscription's namespace.
                properties:
                  address:
                    description: address points to a specific Address Name.
                    type: string
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  group:
                    description: 'group of the API, without the version of the group.
                      This can be used as an alternative to the APIVersion, and then
                      resolved using ResolveGroup. Note: This API is EXPERIMENTAL
                      and might break anytime. For more details: https://github.com/knative/eventing/issues/5086'
                    type: string
                  kind:
                    description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                    type: string
                  name:
                    description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                    type: string
                  namespace:
                    description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                      This is optional field, it gets defaulted to the object holding
                      it if left out.'
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              delivery:
                description: delivery configures how events are sent and retried.
                properties:
                  backoffDelay:
                    description: The base delay d of backoffPolicy, in ISO 8601.
                    type: string
                  backoffJitter:
                    description: backoffJitter is the percentage by which a computed
                      wait may be shortened at random.
                    type: integer
                  backoffMax:
                    description: backoffMax caps computed waits.
                    type: string
                  backoffPolicy:
                    description: exponential waits d, 2d, 4d and so on; linear waits
                      0, d, 2d.
                    type: string
                  deadLetterSink:
                    description: The destination of an event that fails permanently.
                      Without one, the event is parked.
                    properties:
                      CACerts:
                        description: CACerts are Certification Authority (CA) certificates
                          in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                          If set, these CAs are appended to the set of CAs provided
                          by the Addressable target, if any.
                        type: string
                      audience:
                        description: audience is the OIDC audience. This need only
                          be set, if the target is not an Addressable and thus the
                          Audience can't be received from the Addressable itself.
                          In case the Addressable specifies an Audience too, the Destinations
                          Audience takes preference.
                        type: string
                      ref:
                        description: ref points to an Addressable.
                        properties:
                          address:
                            description: address points to a specific Address Name.
                            type: string
                          apiVersion:
                            description: API version of the referent.
                            type: string
                          group:
                            description: 'group of the API, without the version of
                              the group. This can be used as an alternative to the
                              APIVersion, and then resolved using ResolveGroup. Note:
                              This API is EXPERIMENTAL and might break anytime. For
                              more details: https://github.com/knative/eventing/issues/5086'
                            type: string
                          kind:
                            description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                            type: string
                          name:
                            description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                            type: string
                          namespace:
                            description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                              This is optional field, it gets defaulted to the object
                              holding it if left out.'
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      uri:
                        description: uri can be an absolute URL(non-empty scheme and
                          non-empty host) pointing to the target or a relative URI.
                          Relative URIs will be resolved using the base URI retrieved
                          from Ref.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  deduplicationWindow:
                    description: deduplicationWindow is how long a Channel or Broker
                      remembers a source and id.
                    type: string
                  enabled:
                    description: enabled pauses delivery when false.
                    type: boolean
                  endPosition:
                    description: endPosition is the last position that a Subscription
                      or Trigger sends.
                    x-kubernetes-int-or-string: true
                  format:
                    description: 'binary or json: the content mode in which events
                      are sent.'
                    type: string
                  maxBatchSize:
                    description: maxBatchSize is the maximum number of events in one
                      request.
                    type: integer
                  maxBatchWait:
                    description: maxBatchWait is how long a batch waits to fill.
                    type: string
                  maxConcurrency:
                    description: maxConcurrency is the maximum number of requests
                      in flight, per replica.
                    type: integer
                  order:
                    description: order is unordered, keyed or ordered.
                    type: string
                  rateLimit:
                    description: rateLimit is the maximum number of requests per second,
                      per replica.
                    type: number
                  retry:
                    description: The maximum number of retries after the first attempt.
                    type: integer
                  retryAfterMax:
                    description: 'The longest Retry-After that is honoured, in ISO
                      8601. Gate: delivery-retryafter.'
                    type: string
                  startPosition:
                    description: startPosition seeks a Subscription or Trigger to
                      a position, once.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: 'The timeout of one attempt, in ISO 8601. Gate: delivery-timeout.'
                    type: string
                  ttl:
                    description: ttl is the time from acceptance after which an event
                      expires.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              reply:
                description: reply receives the subscriber's replies. Without it they
                  are discarded.
                properties:
                  CACerts:
                    description: CACerts are Certification Authority (CA) certificates
                      in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                      If set, these CAs are appended to the set of CAs provided by
                      the Addressable target, if any.
                    type: string
                  audience:
                    description: audience is the OIDC audience. This need only be
                      set, if the target is not an Addressable and thus the Audience
                      can't be received from the Addressable itself. In case the Addressable
                      specifies an Audience too, the Destinations Audience takes preference.
                    type: string
                  ref:
                    description: ref points to an Addressable.
                    properties:
                      address:
                        description: address points to a specific Address Name.
                        type: string
                      apiVersion:
                        description: API version of the referent.
                        type: string
                      group:
                        description: 'group of the API, without the version of the
                          group. This can be used as an alternative to the APIVersion,
                          and then resolved using ResolveGroup. Note: This API is
                          EXPERIMENTAL and might break anytime. For more details:
                          https://github.com/knative/eventing/issues/5086'
                        type: string
                      kind:
                        description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                        type: string
                      name:
                        description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                        type: string
                      namespace:
                        description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                          This is optional field, it gets defaulted to the object
                          holding it if left out.'
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  uri:
                    description: uri can be an absolute URL(non-empty scheme and non-empty
                      host) pointing to the target or a relative URI. Relative URIs
                      will be resolved using the base URI retrieved from Ref.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              subscriber:
                description: subscriber receives the events.
                properties:
                  CACerts:
                    description: CACerts are Certification Authority (CA) certificates
                      in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                      If set, these CAs are appended to the set of CAs provided by
                      the Addressable target, if any.
                    type: string
                  audience:
                    description: audience is the OIDC audience. This need only be
                      set, if the target is not an Addressable and thus the Audience
                      can't be received from the Addressable itself. In case the Addressable
                      specifies an Audience too, the Destinations Audience takes preference.
                    type: string
                  ref:
                    description: ref points to an Addressable.
                    properties:
                      address:
                        description: address points to a specific Address Name.
                        type: string
                      apiVersion:
                        description: API version of the referent.
                        type: string
                      group:
                        description: 'group of the API, without the version of the
                          group. This can be used as an alternative to the APIVersion,
                          and then resolved using ResolveGroup. Note: This API is
                          EXPERIMENTAL and might break anytime. For more details:
                          https://github.com/knative/eventing/issues/5086'
                        type: string
                      kind:
                        description: 'kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                        type: string
                      name:
                        description: 'name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                        type: string
                      namespace:
                        description: 'namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                          This is optional field, it gets defaulted to the object
                          holding it if left out.'
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  uri:
                    description: uri can be an absolute URL(non-empty scheme and non-empty
                      host) pointing to the target or a relative URI. Relative URIs
                      will be resolved using the base URI retrieved from Ref.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: SubscriptionStatus is the observed state of a Subscription.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: annotations is additional Status fields for the Resource
                  to save some additional State as well as convey more information
                  to the user. This is roughly akin to Annotations on any k8s resource,
                  just the reconciler conveying richer information outwards.
                type: object
              auth:
                description: auth is the identity that is presented to destinations.
                properties:
                  serviceAccountName:
                    description: serviceAccountName is the name of the generated service
                      account used for this components OIDC authentication.
                    type: string
                  serviceAccountNames:
                    description: serviceAccountNames is the list of names of the generated
                      service accounts used for this components OIDC authentication.
                      This list can have len() > 1, when the component uses multiple
                      identities (e.g. in case of a Parallel).
                    items:
                      type: string
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: conditions the latest available observations of a resource's
                  current state.
                items:
                  description: 'Condition defines a readiness condition for a Knative
                    resource. See: https://github.com/kubernetes/community/blob/master/contributors/devel/sig-architecture/api-conventions.md#typical-status-properties'
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. We use VolatileTime
                        in place of metav1.Time to exclude this from creating equality.Semantic
                        differences (all other things held constant).
                      type: string
                    message:
                      description: A human readable message indicating details about
                        the transition.
                      type: string
                    reason:
                      description: The reason for the condition's last transition.
                      type: string
                    severity:
                      description: severity with which to treat failures of this type
                        of condition. When this is not specified, it defaults to Error.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              observedGeneration:
                description: observedGeneration is the 'Generation' of the Service
                  that was last processed by the controller.
                type: integer
              physicalSubscription:
                description: physicalSubscription holds a Subscription's resolved
                  destinations.
                properties:
                  deadLetterSinkAudience:
                    description: deadLetterSinkAudience is the OIDC audience of the
                      DeadLetterSink
                    type: string
                  deadLetterSinkCACerts:
                    description: deadLetterSinkCACerts are Certification Authority
                      (CA) certificates in PEM format according to https://www.rfc-editor.org/rfc/rfc7468.
                    type: string
                  deadLetterSinkUri:
                    description: DeadLetterSink is a KReference that is the reference
                      to the native, platform specific channel where failed events
                      are sent to.
                    type: string
                  replyAudience:
                    description: replyAudience is the token audience that the reply
                      target requires.
                    type: string
                  replyCACerts:
                    description: replyCACerts are the PEM certificates to trust for
                      the reply target.
                    type: string
                  replyUri:
                    description: replyUri is the resolved URL of the reply target.
                    type: string
                  subscriberAudience:
                    description: subscriberAudience is the token audience that the
                      subscriber requires.
                    type: string
                  subscriberCACerts:
                    description: subscriberCACerts are the PEM certificates to trust
                      for the subscriber.
                    type: string
                  subscriberUri:
                    description: subscriberUri is the resolved URL of the subscriber.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    knative.dev/crd-install: "true"
  name: eventpolicies.eventing.knative.dev
spec:
  conversion:
    strategy: None
  group: eventing.knative.dev
  names:
    categories:
    - all
    - knative
    - eventing
    kind: EventPolicy
    plural: eventpolicies
    singular: eventpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: EventPolicy says who may send events to Channels and Brokers
          of its namespace.
        properties:
          apiVersion:
            description: 'apiVersion defines the versioned schema of this representation
              of an object. Servers should convert recognized schemas to the latest
              internal value, and may reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
            type: string
          kind:
            description: 'kind is a string value representing the REST resource this
              object represents. Servers may infer this from the endpoint the client
              submits requests to. Cannot be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
            type: string
          metadata:
            type: object
          spec:
            description: spec is what an EventPolicy allows.
            properties:
              filters:
                description: filters must all match an event for it to be allowed.
                items:
                  description: Expression is one entry of a Trigger's filters. Exactly
                    one dialect is set.
                  properties:
                    all:
                      description: all lists filters that must all match.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    any:
                      description: any lists filters of which one must match.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    cesql:
                      description: cesql is a CloudEvents SQL expression that must
                        be true.
                      type: string
                    exact:
                      additionalProperties:
                        type: string
                      description: exact requires attributes to equal these values.
                      type: object
                    not:
                      description: not is a filter that must not match.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    prefix:
                      additionalProperties:
                        type: string
                      description: prefix requires attributes to begin with these
                        values.
                      type: object
                    suffix:
                      additionalProperties:
                        type: string
                      description: suffix requires attributes to end with these values.
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              from:
                description: from lists the senders that are allowed.
                items:
                  description: Sender has either a ref or a sub.
                  properties:
                    ref:
                      description: ref names a resource whose status.auth names its
                        ServiceAccounts.
                      properties:
                        apiVersion:
                          description: 'apiVersion defines the versioned schema of
                            this representation of an object. Servers should convert
                            recognized schemas to the latest internal value, and may
                            reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
                          type: string
                        kind:
                          description: 'kind is a string value representing the REST
                            resource this object represents. Servers may infer this
                            from the endpoint the client submits requests to. Cannot
                            be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                          type: string
                        name:
                          description: name is the resource's name.
                          type: string
                        namespace:
                          description: namespace is the policy's own by default. Only
                            a sender may give one.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    sub:
                      description: sub is the subject of a token. A * at its end matches
                        any rest.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              to:
                description: to selects the resources that the policy protects. Empty
                  is all in the namespace.
                items:
                  description: Target has either a ref or a selector.
                  properties:
                    ref:
                      description: ref names one resource in the policy's namespace.
                      properties:
                        apiVersion:
                          description: 'apiVersion defines the versioned schema of
                            this representation of an object. Servers should convert
                            recognized schemas to the latest internal value, and may
                            reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
                          type: string
                        kind:
                          description: 'kind is a string value representing the REST
                            resource this object represents. Servers may infer this
                            from the endpoint the client submits requests to. Cannot
                            be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                          type: string
                        name:
                          description: name is the resource's name.
                          type: string
                        namespace:
                          description: namespace is the policy's own by default. Only
                            a sender may give one.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    selector:
                      description: selector selects resources of one kind by their
                        labels.
                      properties:
                        apiVersion:
                          description: 'apiVersion defines the versioned schema of
                            this representation of an object. Servers should convert
                            recognized schemas to the latest internal value, and may
                            reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
                          type: string
                        kind:
                          description: 'kind is a string value representing the REST
                            resource this object represents. Servers may infer this
                            from the endpoint the client submits requests to. Cannot
                            be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                          type: string
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: A label selector requirement is a selector
                              that contains values, a key, and an operator that relates
                              the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: operator represents a key's relationship
                                  to a set of values. Valid operators are In, NotIn,
                                  Exists and DoesNotExist.
                                type: string
                              values:
                                description: values is an array of string values.
                                  If the operator is In or NotIn, the values array
                                  must be non-empty. If the operator is Exists or
                                  DoesNotExist, the values array must be empty. This
                                  array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: matchLabels is a map of {key,value} pairs.
                            A single {key,value} in the matchLabels map is equivalent
                            to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains
                            only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: status is what an EventPolicy comes to.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: annotations is additional Status fields for the Resource
                  to save some additional State as well as convey more information
                  to the user. This is roughly akin to Annotations on any k8s resource,
                  just the reconciler conveying richer information outwards.
                type: object
              conditions:
                description: conditions the latest available observations of a resource's
                  current state.
                items:
                  description: 'Condition defines a readiness condition for a Knative
                    resource. See: https://github.com/kubernetes/community/blob/master/contributors/devel/sig-architecture/api-conventions.md#typical-status-properties'
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. We use VolatileTime
                        in place of metav1.Time to exclude this from creating equality.Semantic
                        differences (all other things held constant).
                      type: string
                    message:
                      description: A human readable message indicating details about
                        the transition.
                      type: string
                    reason:
                      description: The reason for the condition's last transition.
                      type: string
                    severity:
                      description: severity with which to treat failures of this type
                        of condition. When this is not specified, it defaults to Error.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              from:
                description: from lists the subjects that are allowed.
                items:
                  type: string
                type: array
              observedGeneration:
                description: observedGeneration is the 'Generation' of the Service
                  that was last processed by the controller.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
