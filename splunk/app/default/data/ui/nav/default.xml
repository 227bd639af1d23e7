<nav search_view="search">
  <view name="mcptap_overview" default="true"/>
  <view name="mcptap_review"/>
  <view name="mcptap_server"/>
  <view name="mcptap_coverage"/>
  <view name="alerts"/>
  <view name="reports"/>
  <view name="search"/>
</nav>
