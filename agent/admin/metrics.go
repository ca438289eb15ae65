package admin

import "net/http"

// A MetricsBackend is a Backend that has metrics for Prometheus.
type MetricsBackend interface {
	ServeMetrics(w http.ResponseWriter, r *http.Request)
}
