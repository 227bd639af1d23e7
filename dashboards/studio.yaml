# The parts that several views use. A column's width is its share of the table, and is 90 when not given.
shared:
  - &tables
    splunk.table:
      options: {showInternalFields: false, count: 20, fontSize: small, headerVisibility: fixed}
  - &routes
    routes: [{match: page, value: "#f8c9c4"}, {match: review, value: "#fdf0c4"}]
  - &route {width: 60, rowBackgroundColors: '> table | seriesByName("Route") | matchValue(routes)'}
  - &to_review
    - {type: drilldown.customUrl, options: {url: "/app/mcptap/mcptap_review?form.change=$row._id.value|u$"}}
  - &to_server
    - {type: drilldown.customUrl, options: {url: "/app/mcptap/mcptap_server?form.server=$row._id.value|u$"}}
  - &queue
    type: splunk.table
    title: Open changes
    description: Gravest first. Click one to review it.
    dataSources: {primary: queue}
    options:
      columnFormat:
        Route: *route
        Server: {width: 160}
        Tools: {width: 260}
        Version: {width: 110}
        Flags: {width: 290}
        Found: {width: 105}
    context: *routes
    eventHandlers: *to_review

