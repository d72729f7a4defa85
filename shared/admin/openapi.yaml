openapi: 3.1.0
info:
  title: Backstop admin API
  version: "1"
  description: >-
    What the commands and the console use. A dispatcher that has a token requires it
    here. Requests that a browser makes for a page of another origin are rejected.
servers:
  - url: /api/v1
security: [{}, bearer: [], header: [], basic: []]

paths:
  /names:
    get:
      operationId: listNames
      summary: List the resources, without asking any backend
      responses:
        "200": {description: The names, content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}}
        default: &refused {$ref: "#/components/responses/Refused"}
  /topics:
    get:
      operationId: getOverview
      summary: Show every Channel and Broker, with its subscriptions
      responses:
        "200": {description: Everything that is served, content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: *refused
  /topics/{kind}/{namespace}/{name}:
    parameters: &resource
      - {name: kind, in: path, required: true, schema: {type: string}, description: "As in the manifest, such as Broker or Trigger."}
      - {name: namespace, in: path, required: true, schema: {type: string}}
      - {name: name, in: path, required: true, schema: {type: string}}
    get:
      operationId: getTopic
      summary: Show a Channel or Broker
      responses:
        "200": {description: The topic, content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}}
        default: *refused
  /subscriptions/{kind}/{namespace}/{name}:
    parameters: *resource
    get:
      operationId: getSubscription
      summary: Show a Subscription or Trigger
      responses: &subscription
        "200": {description: The subscription as it now is, content: {application/json: {schema: {$ref: "#/components/schemas/Subscription"}}}}
        default: *refused
  /subscriptions/{kind}/{namespace}/{name}/pause:
    parameters: *resource
    post:
      operationId: pause
      summary: Stop delivery, retries included
      responses: *subscription
  /subscriptions/{kind}/{namespace}/{name}/resume:
    parameters: *resource
    post:
      operationId: resume
      summary: End a pause or, where there is none, remove the end position
      responses: *subscription
  /subscriptions/{kind}/{namespace}/{name}/replay:
    parameters: *resource
    post:
      operationId: replay
      summary: Move to a position, and perhaps stop at another
      description: A position that cannot be used gets 400, and changes nothing.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Window"}}}}
      responses: *subscription
  /subscriptions/{kind}/{namespace}/{name}/parked:
    parameters: *resource
    get:
      operationId: listParked
      summary: List a page of parked events
      description: The filters are those of the Filter schema.
      parameters:
        - {name: after, in: query, schema: {type: string}, description: The last page's next.}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: since, in: query, schema: &time {type: string, format: date-time}}
        - {name: until, in: query, schema: *time}
        - {name: type, in: query, schema: {type: string}}
        - {name: status, in: query, schema: {type: string}}
        - {name: reason, in: query, schema: &reason {type: string, enum: [exhausted, refused, expired, looped, malformed]}}
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/ParkedPage"}}}}
        default: *refused
  /subscriptions/{kind}/{namespace}/{name}/parked/{id}:
    parameters: *resource
    get:
      operationId: getParked
      summary: Show a parked event with its content
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: The event, content: {application/json: {schema: {$ref: "#/components/schemas/ParkedEvent"}}}}
        default: *refused
  /subscriptions/{kind}/{namespace}/{name}/redrive:
    parameters: *resource
    post:
      operationId: redrive
      summary: Send parked events to the subscriber again
      description: &steps >-
        With all, a request works for about a second. Repeat it with the response's continue
        until there is none. Events that are parked after the first request are left alone.
      requestBody: &selection {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}}
      responses: &step
        "200": {description: What this request did, content: {application/json: {schema: {$ref: "#/components/schemas/Step"}}}}
        default: *refused
  /subscriptions/{kind}/{namespace}/{name}/purge:
    parameters: *resource
    post:
      operationId: purge
      summary: Delete parked events
      description: *steps
      requestBody: *selection
      responses: *step
  /orphans:
    get:
      operationId: listOrphans
      summary: List what is stored for resources that are no longer served
      responses:
        "200": {description: The orphans, content: {application/json: {schema: {$ref: "#/components/schemas/Orphans"}}}}
        default: *refused
  /orphans/purge:
    post:
      operationId: purgeOrphan
      summary: Delete an orphan's events
      description: A resource that is still served gets 409.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Orphan"}}}}
      responses:
        "200": {description: What was deleted, content: {application/json: {schema: {$ref: "#/components/schemas/Orphan"}}}}
        default: *refused

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    header: {type: apiKey, in: header, name: X-Backstop-Token}
    basic: {type: http, scheme: basic, description: "Any user name, and the token as the password."}
  responses:
    Refused:
      description: >-
        400 bad request, 401 no valid token, 403 another origin or host, 404 unknown resource
        or event, 409 still in use, 503 the backend cannot be used now.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Problem:
      type: object
      required: [title, status, detail]
      properties:
        title: &text {type: string}
        status: &count {type: integer}
        detail: *text
    Ref:
      type: object
      required: [kind, namespace, name]
      properties: {kind: *text, namespace: *text, name: *text}
    Names:
      type: object
      required: [topics, subscriptions]
      properties:
        topics: {type: array, items: &ref {$ref: "#/components/schemas/Ref"}}
        subscriptions: {type: array, items: *ref}
    Overview:
      type: object
      required: [version, time, topics]
      properties:
        version: *text
        time: *time
        topics: {type: array, items: {$ref: "#/components/schemas/Topic"}}
    Topic:
      allOf:
        - *ref
        - type: object
          required: [backend, paths, ready, counts, subscriptions]
          properties:
            backend: *text
            paths: {type: array, items: *text, description: Where ingress takes its events.}
            ready: &flag {type: boolean}
            message: {type: string, description: Why it is not ready.}
            counts:
              type: object
              description: Events offered to this replica since it began to serve the topic.
              required: [accepted, full, failed]
              properties: {accepted: *count, full: *count, failed: *count}
            subscriptions: {type: array, items: {$ref: "#/components/schemas/Summary"}}
    Summary:
      allOf:
        - *ref
        - type: object
          required: [topic, subscriber, generation, state, ready, paused, inFlight, counts]
          properties:
            topic: *ref
            subscriber: &url {type: string, description: "A URL without user, password or query."}
            generation: {type: integer, description: The metadata.generation that is in effect in this replica.}
            state:
              type: string
              description: The first of these that holds.
              enum: [starting, unavailable, blocked, paused, failing, ended, active]
            ready: {type: boolean, description: "The last spec is in effect, even if it is paused."}
            paused: *flag
            message: {type: string, description: "Everything that is wrong, apart from failed attempts."}
            stored:
              type: object
              description: Events over all replicas. It is absent while the backend cannot count.
              required: [backlog, pastEnd, waiting, parked, lost, junk]
              properties:
                backlog: {type: integer, description: Events that await their first attempt or are in it.}
                pastEnd: {type: integer, description: The part of the backlog that lies past the end position.}
                waiting: {type: integer, description: Events that await a retry.}
                parked: *count
                lost: {type: integer, description: Pending events that retention limits removed.}
                junk: {type: integer, description: Stored records that were not CloudEvents.}
                warning: {type: string, description: Says that pending events are about to be lost.}
            inFlight: *count
            counts:
              type: object
              description: Events since this replica began to serve the subscription.
              required: [delivered, failed, replies, exhausted, refused, expired, looped, deadLettered, parked]
              properties:
                delivered: *count
                failed: {type: integer, description: Failed attempts.}
                replies: *count
                exhausted: *count
                refused: *count
                expired: *count
                looped: *count
                deadLettered: *count
                parked: *count
            failingSince: *time
            lastFailure: &attempt {$ref: "#/components/schemas/Attempt"}
            nextRetry: {type: string, format: date-time, description: The earliest retry still to come among the recent failures.}
    Subscription:
      allOf:
        - $ref: "#/components/schemas/Summary"
        - type: object
          required: [conditions, delivery, history, failures]
          properties:
            conditions:
              type: array
              items:
                type: object
                required: [type, status]
                properties: {type: *text, status: *text, reason: *text, message: *text}
            filter: {type: string, description: The filter's source as JSON.}
            reply: *url
            delivery: {$ref: "#/components/schemas/Delivery"}
            end: {type: string, description: The current end position.}
            replay:
              type: object
              description: The last move, and how many events the log then held from there on.
              required: [from, at, events]
              properties: {from: *text, at: *time, events: *count}
            startApplied: {type: string, description: The resource's last startPosition that took effect.}
            history:
              type: array
              items:
                type: object
                required: [timestamp, type]
                properties:
                  timestamp: *time
                  type: {type: string, enum: [enabled, start, stop]}
                  value: *flag
                  position: {type: string, description: A stop without one removed the end.}
            failures: {type: array, items: *attempt, description: "This replica's most recent ones, newest first."}
    Delivery:
      type: object
      description: The policy in effect. Durations are in seconds, and a limit of zero is none.
      required: [retry, backoffPolicy, backoffDelay, backoffMax, backoffJitter, timeout, ttl, maxBatchSize, order, maxConcurrency, rateLimit, waits, total, uncappedTotal]
      properties:
        retry: *count
        backoffPolicy: {type: string, enum: [exponential, linear]}
        backoffDelay: &number {type: number}
        backoffMax: *number
        backoffJitter: *count
        timeout: *number
        ttl: *number
        deadLetterSink: *url
        maxBatchSize: *count
        order: {type: string, enum: [unordered, keyed, ordered]}
        maxConcurrency: *count
        rateLimit: *number
        waits:
          type: array
          description: Samples of the schedule, until well after it stops growing.
          items:
            type: object
            required: [retry, capped, uncapped]
            properties: {retry: *count, capped: *number, uncapped: *number}
        total: *number
        uncappedTotal: *number
    Failure:
      type: object
      required: [eventID, eventType, eventSource, at, attempts, status]
      properties:
        eventID: *text
        eventType: *text
        eventSource: *text
        at: *time
        reason: *reason
        attempts: *count
        destination: *url
        status: {type: integer, description: "The HTTP status, or 0 if there was no response."}
        answer: {type: string, description: "The start of the body, or the error's text."}
    Attempt:
      allOf:
        - $ref: "#/components/schemas/Failure"
        - type: object
          required: [stage]
          properties:
            stage: {type: string, enum: [subscriber, reply, deadLetterSink]}
            retryAt: *time
    Parked:
      allOf:
        - $ref: "#/components/schemas/Failure"
        - type: object
          required: [id, bytes]
          properties:
            id: {type: string, description: Names it to this API. It is not the CloudEvent's id.}
            accepted: *time
            bytes: {type: integer, description: The size of its data.}
            sink: {type: string, description: Why the dead letter sink did not take it.}
    ParkedEvent:
      allOf:
        - $ref: "#/components/schemas/Parked"
        - type: object
          required: [attributes]
          properties:
            attributes: {type: object, additionalProperties: *text}
            data: {type: string, contentEncoding: base64}
    ParkedPage:
      type: object
      description: A page may be short, or empty, and still have a next.
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Parked"}}
        next: *text
    Filter:
      type: object
      description: Each field that is set must match.
      properties:
        since: {type: string, format: date-time, description: Failed permanently at or after this time.}
        until: {type: string, format: date-time, description: Failed permanently at or before this time.}
        type: {type: string, description: "The event's type, or a prefix and then *."}
        status: {type: string, description: "A code such as 503, a class such as 5xx, or none."}
        reason: *reason
    Selection:
      type: object
      description: Either ids, or all with an optional filter.
      properties:
        ids: {type: array, items: *text, maxItems: 1000}
        all: *flag
        filter: {$ref: "#/components/schemas/Filter"}
        continue: *text
    Step:
      type: object
      required: [count]
      properties:
        count: *count
        missing: {type: array, items: *text, description: The ids that are not parked.}
        continue: *text
    Window:
      type: object
      description: >-
        A position is earliest, latest, an RFC 3339 time, a stream sequence or partition:offset,...
        Without from nothing moves, and without to any end is removed.
      properties: {from: *text, to: *text}
    Orphan:
      type: object
      required: [backend, topic]
      properties: {backend: *text, topic: *ref, subscription: *ref}
    Orphans:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Orphan"}}
        private:
          type: array
          items: {type: string}
          description: The backends whose storage is this process's alone. Items of any other may be served by another dispatcher.
        message: {type: string, description: Names the backends that could not be asked.}
