package config

var phpSettings = []*setting{
	section("php", "The FPM pool.",
		value("binary", filePath, "", "The FPM program; left out, the newest that is installed.",
			func(s scope) *string { return &s.runtime.PHP.Binary }),
		value("max_children", integer(1, 1000), "8", "The most PHP processes.",
			func(s scope) *int { return &s.runtime.PHP.MaxChildren }),
	),
}

func checkPHPSettings(scope, *visit) {}

func checkPHPHost(Runtime, func(key string, err error)) {}
