package main

import _ "github.com/scalws/scalws/agent/exporter" // GET /metrics, whose library no other program needs
