// Package prometheus serves the agent's metrics with Prometheus's client library.
package prometheus

import (
	"log"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/scalws/scalws/agent/internal/metrics"
)

// maxScrapes at once is far above what a few Prometheus servers ask for. Further ones get 503.
const maxScrapes = 8

// NewHandler makes a handler that calls read for each scrape.
func NewHandler(read func() metrics.Reading) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(read), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: log.Default(), MaxRequestsInFlight: maxScrapes})
}

// A collector keeps no series, so those of a removed app go with it.
type collector func() metrics.Reading

func (collector) Describe(chan<- *prometheus.Desc) {}

func (read collector) Collect(out chan<- prometheus.Metric) {
	reading := read()
	for _, s := range reading.Samples() {
		desc := prometheus.NewDesc(s.Name, s.Help, nil, s.Labels)
		metric, err := convert(desc, &s)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		out <- metric
	}
}

func convert(desc *prometheus.Desc, s *metrics.Sample) (prometheus.Metric, error) {
	switch {
	case s.Buckets != nil:
		return prometheus.NewConstHistogram(desc, s.Count, s.Value, s.Buckets)
	case strings.HasSuffix(s.Name, "_total"):
		return prometheus.NewConstMetric(desc, prometheus.CounterValue, s.Value)
	default:
		return prometheus.NewConstMetric(desc, prometheus.GaugeValue, s.Value)
	}
}
