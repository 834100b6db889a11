// Prints OLM's CRDs as one JSON list.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/operator-framework/api/crds"
)

func main() {
	items := []any{
		crds.CatalogSource(), crds.ClusterServiceVersion(), crds.InstallPlan(), crds.OLMConfig(),
		crds.Operator(), crds.OperatorCondition(), crds.OperatorGroup(), crds.Subscription(),
	}
	if err := json.NewEncoder(os.Stdout).Encode(items); err != nil {
		log.Fatal(err)
	}
}
