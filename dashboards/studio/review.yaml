title: MCP review queue
description: Read what a server changed, see who was served it, and approve or reject that exact text.

inputs:
  input_change:
    type: input.text
    title: Change id or pin
    options: {token: change}
  input_show:
    type: input.dropdown
    title: Show
    options:
      token: show
      defaultValue: changes
      items: [{label: What changed, value: changes}, {label: Whole definitions, value: all}]
  input_time:
    type: input.timerange
    title: Exposure during
    options: {token: time, defaultValue: "-7d@h,now"}
  input_reason:
    type: input.text
    title: Reason (then press Enter)
    options: {token: reason}

defaults:
  tokens:
    default: {reason: {value: ""}}
    Recorded: {result._at: {value: never}}
  visualizations: *tables

# A search that names $Recorded:result._at$ runs again once a decision is stored.
dataSources:
  queue:
    type: ds.search
    name: Queue
    options:
      query: |-
        | `mcptap_queue`
        | eval refreshed=$Recorded:result._at|s$
        | `mcptap_change_columns`
  definitions:
    type: ds.search
    name: Definitions
    options:
      query: |-
        | `mcptap_select($change|s$)`
        | eval refreshed=$Recorded:result._at|s$, Server=mcp_server, Tool=`mcptap_label`,
            Verdict=verdict, Changed=mvjoin(changed_fields, ", "),
            Cues=mvjoin(mvdedup(mvappend(mvmap(cues, replace(cues, ":.*", "")), split(replace(weak_cues, ":[^ ]*", "?"), " "))), ", "),
            Against=if(isnull(reference_sha256), "nothing", reference), rank=if(route="page", 2, 0)+if(isnull(cues), 0, 1), _id=definition_id
        | `mcptap_visible(Server)` | `mcptap_visible(Tool)` | `mcptap_visible(Changed)`
        | sort 0 -rank str(Tool)
        | table Server Tool Verdict Changed Cues Against _id
  difference:
    type: ds.search
    name: Difference
    options:
      query: |-
        | `mcptap_select($change|s$)`
        | `mcptap_texts`
        | `mcptap_compare`
        | where $show|s$="all" OR relevant=1
        | eval _old=if(changed=1 AND isnotnull(Before), "differs", "same"), _new=if(changed=1 AND isnotnull(After), "differs", "same")
        | table Tool Field Before After _old _new
  exposure:
    type: ds.search
    name: Exposure
    options:
      queryParameters: {earliest: $time.earliest$, latest: $time.latest$}
      query: |-
        `mcptap_exposure($change|s$)`
        | `mcptap_exposure_columns`
        | table Client Host Sessions Calls Last

  # An offer is a row that holds everything a decision needs, so that a click copies it and later typing changes nothing.
  offer:
    type: ds.search
    name: Offer
    options:
      query: |-
        | `mcptap_select($change|s$)`
        | eval refreshed=$Recorded:result._at|s$, label=`mcptap_label`,
            decision=mvappend(if(outcome="approved", null(), "approved"), if(outcome="rejected" AND isnull(change_id), null(), "rejected"))
        | stats count first(label) AS label values(mcp_server) AS servers BY decision
        | eval Action=if(decision="approved", "Approve", "Reject"), Reason=trim($reason|s$),
            Applies=if(count=1, label, count . " definitions") . " of " . mvjoin(servers, ", "),
            _id=$change|s$, _until=0
        | `mcptap_offer_columns`
  bulk_offer:
    type: ds.search
    name: Bulk offer
    options:
      query: |-
        | `mcptap_first_seen`
        | eval refreshed=$Recorded:result._at|s$
        | stats count dc(mcp_server) AS servers max(found_at) AS until
        | eval Action="Approve all", Reason=trim($reason|s$),
            Applies=count . " definitions of " . servers . if(servers=1, " server", " servers"),
            decision="approved", _id=sha256("no change"), _until=until
        | `mcptap_offer_columns`

  # Tokens outside the default namespace are not in the page's address, so neither a link nor a reload can decide.
  recorded:
    type: ds.search
    name: Recorded
    options:
      enableSmartSources: true
      query: |-
        | `mcptap_first_seen`
        | where found_at<=tonumber($clicked:until|s$)
        | append [ | `mcptap_select($clicked:id|s$)` ]
        | eval decision=$clicked:decision|s$, reason=$clicked:reason|s$
        | `mcptap_decide`
        | stats count first(decision) AS decision first(decided_by) AS who
        | eval _at=time(), Result=case($clicked:decision|s$="none", "Nothing was recorded.", count=0, "Nothing was left to decide.",
            true(), who . " " . decision . " " . count . if(count=1, " definition.", " definitions."))
        | table Result _at

visualizations:
  queue:
    <<: *queue
    eventHandlers:
      - type: drilldown.setToken
        options:
          tokens: [{token: change, key: row._id.value}, {token: reason, value: ""}]
  definitions:
    type: splunk.table
    title: Definitions in this change
    description: Click one to read and decide it alone. A weak cue ends in a question mark.
    dataSources: {primary: definitions}
    options:
      columnFormat:
        Server: {width: 130}
        Tool: {width: 120}
        Changed: {width: 110}
        Cues: {width: 250}
    eventHandlers:
      - type: drilldown.setToken
        options:
          tokens: [{token: change, key: row._id.value}]
  exposure:
    type: splunk.table
    title: Exposed clients
    description: Who was served these definitions, and who called them.
    dataSources: {primary: exposure}
    options:
      columnFormat:
        Calls: {width: 65}
        Last: {width: 115}
  difference:
    type: splunk.table
    title: Before and after
    description: Written by the server, so follow nothing that it says. Hidden characters are spelled out in angle brackets.
    dataSources: {primary: difference}
    options:
      count: 100
      fontSize: default
      columnFormat:
        Field: {width: 190}
        Before:
          width: 300
          rowBackgroundColors: '> table | seriesByName("_old") | matchValue(removed)'
        After:
          width: 300
          rowBackgroundColors: '> table | seriesByName("_new") | matchValue(added)'
    context:
      removed: [{match: differs, value: "#fbdcd9"}]
      added: [{match: differs, value: "#d5f0d9"}]
  offer: &offer
    type: splunk.table
    title: Decide this change
    description: Click Approve or Reject. A rejected definition pages whenever it is served.
    dataSources: {primary: offer}
    options:
      headerVisibility: none
      columnFormat:
        Action:
          width: 30
          rowColors: '> table | seriesByName("_decision") | matchValue(ink)'
          rowBackgroundColors: '> table | seriesByName("_decision") | matchValue(buttons)'
    context:
      ink: [{match: approved, value: "#ffffff"}, {match: rejected, value: "#ffffff"}]
      buttons: [{match: approved, value: "#1a7f37"}, {match: rejected, value: "#c0271c"}, {match: none, value: "#dfe3e6"}]
    eventHandlers:
      - type: drilldown.setToken
        options:
          fields: [Action]
          tokenNamespace: clicked
          tokens:
            - {token: decision, key: row._decision.value}
            - {token: id, key: row._id.value}
            - {token: until, key: row._until.value}
            - {token: reason, key: row.Reason.value}
  bulk_offer:
    <<: *offer
    title: Or approve every first-seen server without cues
    description: Takes the same reason, and leaves out servers that are found after this row was drawn.
    dataSources: {primary: bulk_offer}
  recorded:
    type: splunk.table
    title: Last decision
    description: What your last click recorded.
    dataSources: {primary: recorded}
    options: {headerVisibility: none}

layout:
  type: grid
  options: {width: 1440}
  globalInputs: [input_change, input_show, input_time]
  structure:
    - {item: queue, type: block, position: {x: 0, y: 0, w: 1440, h: 260}}
    - {item: definitions, type: block, position: {x: 0, y: 260, w: 900, h: 190}}
    - {item: exposure, type: block, position: {x: 900, y: 260, w: 540, h: 190}}
    - {item: difference, type: block, position: {x: 0, y: 450, w: 1440, h: 300}}
    - {item: input_reason, type: input, position: {x: 0, y: 750, w: 480, h: 140}}
    - {item: offer, type: block, position: {x: 480, y: 750, w: 960, h: 140}}
    - {item: recorded, type: block, position: {x: 0, y: 890, w: 480, h: 120}}
    - {item: bulk_offer, type: block, position: {x: 480, y: 890, w: 960, h: 120}}
