// Package exporter is empty.
//
// Deprecated: every agent serves its metrics, so a program that runs one need not import this.
package exporter
