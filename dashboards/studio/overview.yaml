title: MCP overview
description: What waits for a decision, what is protected, and whether anyone would be told.

defaults:
  dataSources:
    ds.search:
      options: {refresh: 5m, refreshType: delay}
  visualizations: *tables

dataSources:
  paging:
    type: ds.search
    name: Paging
    options:
      query: |-
        | rest /servicesNS/-/mcptap/saved/searches splunk_server=local
        | where title="MCP - Paging drift"
        | eval running=if(match(disabled, "^(1|true)") OR match(is_scheduled, "^(0|false)"), 0, 1)
        | stats count max(running) AS running first(actions) AS actions
        | eval state=if(count>0 AND running=1 AND len(actions)>0, "good", "bad"), message=case(
            count=0, "Cannot read the saved search MCP - Paging drift, so it is not known whether anyone is paged.",
            running=0, "No one is paged: the saved search MCP - Paging drift is switched off.",
            state="bad", "No one is paged: MCP - Paging drift has no alert action. Click here to add one.",
            true(), "Paging drift is sent to: " . actions)
        | table message state
  waiting:
    type: ds.search
    name: Waiting
    options:
      query: |-
        | `mcptap_queue`
        | eval paged=if(route="page", 1, null()), queued=if(route="review", 1, null()), late=if(overdue="true", 1, null())
        | stats count(paged) AS paged count(queued) AS queued count(late) AS late
  protected:
    type: ds.search
    name: Protected
    options:
      query: |-
        | `mcptap_inventory`
        | stats count AS servers sum(tools) AS tools sum(approved) AS approved
        | eval percent=if(tools>0, floor(100*approved/tools), 0)
  sensors:
    type: ds.search
    name: Sensors
    options:
      queryParameters: {earliest: -24h, latest: now}
      query: |-
        `mcptap_sensors`
        | eval live=if(state="live", 1, null()), failing=if(state="silent" OR state="deaf", 1, null())
        | stats count(live) AS live count(failing) AS failing
  queue:
    type: ds.search
    name: Queue
    options:
      query: |-
        | `mcptap_queue`
        | `mcptap_change_columns`
  servers:
    type: ds.search
    name: Servers
    options:
      query: |-
        | `mcptap_inventory`
        | sort 0 -drifted str(mcp_server)
        | eval Server=mcp_server, Version=version, Listed=`mcptap_when(last_seen_at)`, _id=server_id
        | `mcptap_visible(Server)` | `mcptap_visible(Version)`
        | rename owner AS Owner tools AS Tools approved AS Approved drifted AS Drifted Listed AS "Last listed"
        | table Server Owner Version Tools Approved Drifted "Last listed" _id
  trend:
    type: ds.search
    name: Trend
    options:
      queryParameters: {earliest: -30d@d, latest: now}
      query: |-
        | inputlookup strict=true mcp_tool_findings
        | where found_at>=now()-30*86400
        | eval _time=found_at, page=if(route="page", change_id, null()), review=if(route="review", change_id, null())
        | timechart span=1d dc(page) AS page dc(review) AS review

visualizations:
  paging:
    type: splunk.singlevalue
    dataSources: {primary: paging}
    options:
      majorValue: '> primary | seriesByName("message") | lastPoint()'
      backgroundColor: '> primary | seriesByName("state") | lastPoint() | matchValue(states)'
      majorColor: "#ffffff"
      majorFontSize: 18
      sparklineDisplay: "off"
      trendDisplay: "off"
    context:
      states: [{match: good, value: "#1a7f37"}, {match: bad, value: "#c0271c"}]
    eventHandlers:
      - {type: drilldown.customUrl, options: {url: /manager/mcptap/saved/searches}}
  paged: &alarm
    type: splunk.singlevalue
    title: Paged, undecided
    dataSources: {primary: waiting}
    options:
      <<: &figure {majorFontSize: 44, sparklineDisplay: "off", trendDisplay: "off"}
      majorValue: '> primary | seriesByName("paged") | lastPoint()'
      majorColor: &red '> majorValue | rangeValue(alarm)'
    context:
      alarm: [{to: 1, value: "#1a7f37"}, {from: 1, value: "#c0271c"}]
    eventHandlers:
      - {type: drilldown.customUrl, options: {url: /app/mcptap/mcptap_review}}
  queued:
    <<: *alarm
    title: To review
    options: {<<: *figure, majorValue: '> primary | seriesByName("queued") | lastPoint()'}
  late:
    <<: *alarm
    title: Overdue
    options: {<<: *figure, majorColor: *red, majorValue: '> primary | seriesByName("late") | lastPoint()'}
  approved:
    <<: *alarm
    title: Tools approved
    dataSources: {primary: protected}
    options: {<<: *figure, unit: "%", majorValue: '> primary | seriesByName("percent") | lastPoint()'}
  live:
    <<: *alarm
    title: Live sensors
    dataSources: {primary: sensors}
    options: {<<: *figure, majorColor: *red, majorValue: '> primary | seriesByName("live") | lastPoint()'}
    context:
      alarm: [{to: 1, value: "#c0271c"}, {from: 1, value: "#1a7f37"}]
    eventHandlers: &coverage
      - {type: drilldown.customUrl, options: {url: /app/mcptap/mcptap_coverage}}
  failing:
    <<: *alarm
    title: Silent or deaf sensors
    dataSources: {primary: sensors}
    options: {<<: *figure, majorColor: *red, majorValue: '> primary | seriesByName("failing") | lastPoint()'}
    eventHandlers: *coverage
  queue: *queue
  servers:
    type: splunk.table
    title: Servers
    description: Click one for its history and clients.
    dataSources: {primary: servers}
    options:
      columnFormat:
        Server: {width: 190}
        Version: {width: 130}
        Tools: {width: 70}
        Last listed: {width: 120}
        Drifted: {width: 75, rowBackgroundColors: '> table | seriesByName("Drifted") | rangeValue(drifted)'}
    context:
      drifted: [{to: 1, value: transparent}, {from: 1, value: "#f8c9c4"}]
    eventHandlers: *to_server
  trend:
    type: splunk.column
    title: Changes by day
    description: The last 30 days, decided or not.
    dataSources: {primary: trend}
    options:
      stackMode: stacked
      seriesColorsByField: {page: "#c0271c", review: "#e0ac16"}
      legendDisplay: bottom
      xAxisTitleVisibility: hide
      yAxisTitleVisibility: hide

layout:
  type: grid
  options: {width: 1440}
  structure:
    - {item: paging, type: block, position: {x: 0, y: 0, w: 1440, h: 60}}
    - {item: paged, type: block, position: {x: 0, y: 60, w: 240, h: 120}}
    - {item: queued, type: block, position: {x: 240, y: 60, w: 240, h: 120}}
    - {item: late, type: block, position: {x: 480, y: 60, w: 240, h: 120}}
    - {item: approved, type: block, position: {x: 720, y: 60, w: 240, h: 120}}
    - {item: live, type: block, position: {x: 960, y: 60, w: 240, h: 120}}
    - {item: failing, type: block, position: {x: 1200, y: 60, w: 240, h: 120}}
    - {item: queue, type: block, position: {x: 0, y: 180, w: 1440, h: 360}}
    - {item: servers, type: block, position: {x: 0, y: 540, w: 960, h: 360}}
    - {item: trend, type: block, position: {x: 960, y: 540, w: 480, h: 360}}
