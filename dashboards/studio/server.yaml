title: MCP server
description: One server's tools, their history, and the clients that were served them.

inputs:
  input_server:
    type: input.dropdown
    title: Server
    dataSources: {primary: servers}
    options:
      token: server
      items: '> frame(label, value) | objects()'
    context:
      label: '> primary | seriesByName("label") | renameSeries("label")'
      value: '> primary | seriesByName("server_id") | renameSeries("value")'
  input_time:
    type: input.timerange
    title: Clients during
    options: {token: time, defaultValue: "-7d@h,now"}

defaults:
  visualizations: *tables

dataSources:
  servers:
    type: ds.search
    name: Servers
    options:
      query: |-
        | `mcptap_definitions`
        | stats first(mcp_server) AS label BY server_id
        | `mcptap_visible(label)`
        | sort 0 str(label)
  queue:
    type: ds.search
    name: Queue
    options:
      query: |-
        | `mcptap_queue`
        | where "x".server_id="x".$server|s$
        | `mcptap_change_columns`
  tools:
    type: ds.search
    name: Tools
    options:
      query: |-
        | `mcptap_definitions`
        | where "x".server_id="x".$server|s$
        | eval Tool=`mcptap_label`, Version=version, Pin=substr(tool_sha256, 1, 12) . "...", _id=definition_id,
            State=case(outcome!="none", outcome, verdict="new_server" OR verdict="new_tool", "first seen", true(), verdict),
            listed=tonumber(substr(last_seen, 2, 10)), Listed=`mcptap_when(listed)`
        | `mcptap_visible(Tool)` | `mcptap_visible(Version)`
        | sort 0 str(Tool) -listed
        | rename Listed AS "Last listed"
        | table Tool State Version Pin "Last listed" _id
  exposure:
    type: ds.search
    name: Exposure
    options:
      queryParameters: {earliest: $time.earliest$, latest: $time.latest$}
      query: |-
        `mcptap_exposure($server|s$)`
        | `mcptap_exposure_columns`
  history:
    type: ds.search
    name: History
    options:
      query: |-
        | `mcptap_history($server|s$)`
        | eval When=`mcptap_when(at)`, Event=what, Tool=`mcptap_label`, Version=version, Pin=substr(tool_sha256, 1, 12) . "...", _id=tool_sha256
        | `mcptap_visible(Tool)` | `mcptap_visible(Version)`
        | rename verdict AS Verdict route AS Route decided_by AS Who reason AS Reason
        | table When Event Tool Version Pin Verdict Route Who Reason _id

visualizations:
  queue: *queue
  tools:
    type: splunk.table
    title: Definitions
    description: Click one to read it, or to overrule a decision.
    dataSources: {primary: tools}
    eventHandlers: *to_review
  exposure:
    type: splunk.table
    title: Clients
    description: A call counts once for each session and definition.
    dataSources: {primary: exposure}
    options:
      columnFormat:
        Calls: {width: 60}
  history:
    type: splunk.table
    title: History
    description: Sightings, findings and decisions, newest first.
    dataSources: {primary: history}
    options:
      columnFormat:
        Route: *route
        Tool: {width: 160}
        Reason: {width: 200}
    context: *routes
    eventHandlers: *to_review

layout:
  type: grid
  options: {width: 1440}
  globalInputs: [input_server, input_time]
  structure:
    - {item: queue, type: block, position: {x: 0, y: 0, w: 1440, h: 260}}
    - {item: tools, type: block, position: {x: 0, y: 260, w: 720, h: 330}}
    - {item: exposure, type: block, position: {x: 720, y: 260, w: 720, h: 330}}
    - {item: history, type: block, position: {x: 0, y: 590, w: 1440, h: 420}}
