module ocm

go 1.26.3

require open-cluster-management.io/api v1.4.0
