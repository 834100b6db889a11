# The rights that Trivy objects to, and that the operator cannot do without.
misconfigurations:
  - id: KSV-0041
    statement: Each cache's credentials are Secrets in its namespace. The chart's `namespaces` narrows this.
  - id: KSV-0050
    statement: Each cache's pods get a Role for their own Lease. With no `escalate` or `bind`, it can give no more than it has.
  - id: KSV-0056
    statement: A failover is routed by changing a Service's selector.
  - id: KSV-0114
    statement: It writes its CA into its own webhook configuration, by name. With another source of certificates it has no such right.
