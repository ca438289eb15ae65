package config

import "testing"

func TestRoutes(t *testing.T) {
	const api = `runtime: {type: exec, directory: /srv/api, command: ./api}`
	routes := mustParse(t, withApp(`routes: [{path: /api//v2/, workers: 2, `+api+`}, {path: /api, `+api+`}]`)).Apps()[0].Routes
	equal(t, []any{routes[0].Path, routes[0].Workers, routes[1].Path, routes[1].Workers}, []any{"/api/v2", 2, "/api", 1})

	for text, want := range map[string]string{
		`[{path: /, ` + api + `}]`:                                "the app's own runtime serves /",
		`[{path: "/api/*", ` + api + `}]`:                         "no wildcard",
		`[{path: /api, ` + api + `}, {path: /api/, ` + api + `}]`: "another route",
		`[{path: /api}]`:                                          "runtime",
		`[{path: /wiki, workers: 2, runtime: {type: php-fpm, directory: /srv/wiki}}]`: "php.max_children",
	} {
		_, err := parseTexts(withApp("routes: " + text))
		wantFaults(t, err, ":7: …"+want)
	}
}
