title: MCP sensor coverage
description: Where a change could pass unseen.

inputs:
  input_time:
    type: input.timerange
    title: Time
    options: {token: time, defaultValue: "-24h@h,now"}

defaults:
  dataSources:
    ds.search:
      options:
        refresh: 5m
        refreshType: delay
        queryParameters: {earliest: $time.earliest$, latest: $time.latest$}
  visualizations: *tables

dataSources:
  sensors:
    type: ds.search
    name: Sensors
    options:
      query: |-
        `mcptap_sensors`
        | eval rank=case(state="silent", 0, state="deaf", 1, state="live", 2, true(), 3), Heard=`mcptap_when(last_at)`,
            Instances=live_instances . " of " . instances . " live", Baseline=if(has_baseline="true", "yes", "no")
        | sort 0 rank -drops str(sensor)
        | rename state AS State sensor AS Sensor Heard AS "Last heartbeat" packets AS Packets mcp_messages AS "MCP messages"
            drops AS Drops spool_depth AS Spooled
        | table State Sensor Instances "Last heartbeat" Packets "MCP messages" Drops Spooled Baseline
  blind_spots:
    type: ds.search
    name: Blind spots
    options:
      query: |-
        `mcptap_blind_spots`
        | eval rank=case(route="page", 0, route="review", 1, true(), 2), Server=mcp_server, Last=`mcptap_when(last_at)`, _id=server_id,
            Advice=case(
              reason="encrypted", "Mirror behind TLS termination, give the tap a key log, or use mcptap proxy.",
              reason="gap", "Packets were lost. Check the mirror and the sensor's drops.",
              reason="one_sided", "Mirror both directions to the same sensor.",
              reason="mid_stream", "The connection is older than the tap. This ends when the client reconnects.",
              reason="baseline_unreadable", "The tap cannot use its baseline. Its log says which part failed.",
              reason="bad_setting", "A wrapper left out a setting. Correct its configuration.",
              route="coverage", "A client sent a malformed request. Take it to the client's owner.",
              true(), "The server's own bytes hid this. Treat it as a change that no one has read.")
        | `mcptap_visible(Server)`
        | sort 0 rank -count
        | rename route AS Route reason AS Reason count AS Times sensors AS Sensors Advice AS "What to do"
        | table Route Server Reason Times Sensors Last "What to do" _id
  losses:
    type: ds.search
    name: Losses
    options:
      query: |-
        `mcptap_index` sourcetype="mcp:loss"
        | stats max(count) AS lost max(_time) AS at BY event_id sensor reason
        | stats sum(lost) AS Lost max(at) AS at BY sensor reason
        | eval Last=`mcptap_when(at)`
        | sort 0 -Lost
        | rename sensor AS Sensor reason AS Reason
        | table Sensor Reason Lost Last
  listings:
    type: ds.search
    name: Listings
    options:
      query: |-
        `mcptap_index` sourcetype="mcp:toolslist"
        | timechart span=1h dc(listing_id) AS listings

visualizations:
  sensors:
    type: splunk.table
    title: Sensors
    description: Silent has no live instance. Deaf sees packets but no MCP that it can read. Stopped exited cleanly.
    dataSources: {primary: sensors}
    options:
      columnFormat:
        State: {width: 55, rowBackgroundColors: '> table | seriesByName("State") | matchValue(states)'}
    context:
      states: [{match: silent, value: "#f8c9c4"}, {match: deaf, value: "#fdf0c4"}, {match: live, value: "#d5f0d9"}]
  blind_spots:
    type: splunk.table
    title: Blind spots
    description: MCP traffic that could not be read, or that clients can read in two ways.
    dataSources: {primary: blind_spots}
    options:
      columnFormat:
        Route: *route
        Server: {width: 160}
        Times: {width: 60}
        What to do: {width: 380}
    context: *routes
    eventHandlers: *to_server
  losses:
    type: splunk.table
    title: Lost events
    description: What the sensors had to give up. Empty is good.
    dataSources: {primary: losses}
  listings:
    type: splunk.column
    title: Tool listings by hour
    dataSources: {primary: listings}
    options:
      legendDisplay: "off"
      xAxisTitleVisibility: hide
      yAxisTitleVisibility: hide

layout:
  type: grid
  options: {width: 1440}
  globalInputs: [input_time]
  structure:
    - {item: sensors, type: block, position: {x: 0, y: 0, w: 1440, h: 300}}
    - {item: blind_spots, type: block, position: {x: 0, y: 300, w: 1440, h: 280}}
    - {item: losses, type: block, position: {x: 0, y: 580, w: 600, h: 280}}
    - {item: listings, type: block, position: {x: 600, y: 580, w: 840, h: 280}}
