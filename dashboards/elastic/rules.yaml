# The queries are Lucene, which Elasticsearch runs as written and so can a test. Never change a rule_id.

sources:
  taps: NOT mcptap.judged_by:fleet
  # A judge does not relay a tap's failure to use its own baseline.
  fleet: (mcptap.judged_by:fleet OR mcptap.reason:baseline_unreadable)

shared:
  - &review
    version: 1
    enabled: true
    author: [mcptap]
    type: query
    language: lucene
    index: ["logs-mcptap.events-*"]
    severity: medium
    risk_score: 47
    interval: 5m
    # The window is one of arrival, so an event that waited in a spool still alerts. Kibana alerts once per document.
    timestamp_override: event.ingested
    from: now-30m
    max_signals: 1000
    tags: ["Data Source: mcptap", "Mitre Atlas: T0109", "Mitre Atlas: T0110", "Mitre Atlas: T0010.005"]
  - &page {<<: *review, severity: high, risk_score: 73, interval: 1m}
  - &low {<<: *review, severity: low, risk_score: 21}
  - &health ["Data Source: mcptap", "Use Case: Sensor Health"]
  - &change
    field_names: [message, mcptap.mcp_server, mcptap.owner, mcptap.verdict, mcptap.reasons, mcptap.tools, mcptap.previous_version,
      mcptap.version, mcptap.changed_paths, mcptap.cues, mcptap.look_alike, mcptap.change_id]
  - &call
    field_names: [message, mcptap.mcp_server, mcptap.owner, mcptap.tool_name, mcptap.verdict, mcptap.tool_sha256, mcptap.client_name,
      mcptap.client_addr, mcptap.session_id]
  - &unread
    field_names: [message, mcptap.mcp_server, mcptap.reason, mcptap.count, mcptap.sensor, mcptap.instance]

# These rest on a baseline, so a tap and the fleet's judge each have an opinion.
judged:
  - <<: *page
    rule_id: 4877cb68-d3ff-4a87-bf14-ba4eba8ec829
    name: MCP - Paging drift
    description: >-
      A definition changed without a new version, gained a cue, changed in mid-session, or was served after its rejection,
      or a look-alike of a known server has a new cue.
    query: mcptap.event_type:drift AND mcptap.route:page
    investigation_fields: *change
    note: |
      1. Contain: take the server out of its clients' configuration, or block it. A poisoned description acts once it is listed.
      2. Read the change with `mcptap baseline diff CHANGE_ID`, which spells out hidden characters. The server wrote that text
         for a model to obey, so give it to no assistant.
      3. Find the exposed clients: the `toolslist` and `tool_call` events with this `mcptap.mcp_server` and `mcptap.route:page`.
      4. Ask the owner whether they shipped it, then run `mcptap baseline approve` or `reject` with the change's id.

      The verdict `new_server` here is no plain first sight. The name resembles the known server in `look_alike`, and serves a
      strong cue that this server lacks. The diff compares the two. If they are one server, join them with a rule that has `name`.

  - <<: *review
    rule_id: e600bdf5-806b-4974-9dcf-9df95768a7ad
    name: MCP - Change to review
    description: A server changed definitions along with its version, or added a tool.
    query: mcptap.event_type:drift AND mcptap.route:review AND NOT mcptap.verdict:new_server
    investigation_fields: *change
    note: |
      1. Read the change with `mcptap baseline diff CHANGE_ID`, and compare it with the release notes.
      2. A server can claim any version, so confirm with the owner that this one was deployed.
      3. Run `mcptap baseline approve` or `reject` with the change's id.

  - <<: *low
    rule_id: 488f2861-7b2e-4f17-b1f4-a0065d1550c2
    name: MCP - New server
    description: A server was listed for the first time. Its definitions are now the reference, and no one has approved them.
    query: mcptap.event_type:drift AND mcptap.route:review AND mcptap.verdict:new_server
    investigation_fields: *change
    note: |
      1. Find out who owns the server, and read its definitions with `mcptap baseline diff CHANGE_ID`, those with cues first.
      2. Run `mcptap baseline approve` or `reject` with the change's id.

      A known server that keeps coming back as new has a tap that starts with an empty disk, and that tap will miss a change.
      Give it `--baseline` or a lasting `--state`, or run `mcptap judge`.

  - <<: *page
    rule_id: f902d16c-c4e6-4fbd-b037-d157da20de18
    name: MCP - Call to a drifted tool
    description: A client called a tool whose definition paged or was rejected.
    # Calls that could not be judged have one page between them, which is their blind spot's.
    query: mcptap.event_type:tool_call AND mcptap.route:page AND NOT mcptap.verdict:unknown
    investigation_fields: *call
    note: |
      1. Contain: end the client's session and block the server.
      2. Read what the definition asks for with `mcptap baseline diff TOOL_SHA256`, and rotate any secret that it names.
      3. mcptap records no arguments or results. The client's own log shows what was sent.

  - <<: *page
    rule_id: 3a1cc8da-12f9-4453-b2f2-8c9565f48562
    name: MCP - Paging blind spot
    description: >-
      A server with a reference sent something unreadable, too large, or open to two readings, or a tap cannot use its baseline.
      Either could hide a change.
    query: mcptap.event_type:blind_spot AND mcptap.route:page
    investigation_fields: *unread
    note: |
      1. Contain the server as for paging drift, since its clients may have been served a definition that no one has seen.
      2. `message` says what was wrong. Ask the owner what changed in the server, or in a proxy in front of it.
      3. If the reason is `over_limit` and the listing is honest, raise the limit.

      If the reason is `baseline_unreadable`, start with the tap, whose log says which part failed. Restore a lost store with
      `mcptap baseline import` or `pull`. Relieve a full one with `mcptap baseline prune` or a higher `--max-definitions`.
      The tap retries by itself, and then judges what it held back. Enforcement denies meanwhile.

  - <<: *low
    rule_id: 3e5a7c50-3189-4c07-9a0c-651f2d36a9b4
    name: MCP - Blind spot to review
    description: A server without a reference sent something unreadable, or a blind spot that has paged goes on.
    query: mcptap.event_type:blind_spot AND mcptap.route:review
    investigation_fields: *unread
    note: |
      The server is not protected while this lasts. `message` says what was wrong: take it to the server's owner.

# These are reported once, by the process that they happened to.
others:
  - <<: *review
    rule_id: a4cff879-d7a3-478a-b9ef-00bc745a5fa5
    name: MCP - Call denied
    description: Enforcement refused a call to a tool, or a message that it could not judge.
    query: mcptap.event_type:denial AND event.kind:alert
    investigation_fields: *call
    note: |
      A user is waiting, and `message` says why. Read the definition with `mcptap baseline diff TOOL_SHA256`.
      Approving it ends the denials, and so does the server's return to its reference.

  - <<: *page
    rule_id: 36b71a1d-ce35-4386-b7f0-ff924b7aa966
    name: MCP - Findings lost
    description: A sensor had to give up events that may have paged.
    query: mcptap.event_type:loss AND mcptap.route:page
    tags: *health
    investigation_fields: *unread
    note: |
      1. Run `mcptap baseline list` on the sensor's state directory, which holds its open changes apart from the spool.
      2. `message` gives the cause. Restore the sink, or give the spool more room.

  - <<: *low
    rule_id: f51f9672-6eba-4de7-9f19-25773946ec37
    name: MCP - Routine events lost
    description: A sensor had to give up events that held no finding.
    query: mcptap.event_type:loss AND mcptap.route:coverage
    tags: *health
    investigation_fields: *unread
    note: |
      `message` gives the cause. Findings are given up next, so restore the sink or give the spool more room.

  # No query rule can alert on an absence. The band of 10 to 25 minutes is wider than the interval, so no run steps over it.
  - <<: *review
    rule_id: 65fb960a-c26a-4ded-903f-a33db81166a5
    name: MCP - Sensor silent
    description: No instance of a sensor has sent a heartbeat for ten minutes, and the last one did not exit cleanly.
    type: esql
    language: esql
    index: []
    interval: 10m
    from: now-1h
    query: |-
      FROM logs-mcptap.events-*
      | WHERE mcptap.event_type == "heartbeat" AND data_stream.namespace != "dev"
      | EVAL stop = CASE(mcptap.stopping, @timestamp)
      | STATS last_heartbeat = MAX(event.ingested), last_sent = MAX(@timestamp), last_stop = MAX(stop) BY observer.name
      | WHERE last_heartbeat < NOW() - 10 minutes AND last_heartbeat >= NOW() - 25 minutes
      | WHERE last_stop IS NULL OR last_stop < last_sent
      | KEEP observer.name, last_heartbeat
    tags: *health
    investigation_fields: {field_names: [observer.name, last_heartbeat]}
    note: |
      Changes to the servers behind this sensor are not being reported. Check that it runs and can reach its sink.
      What it has spooled in the meantime is sent once it can.
