package config

var pythonSettings = []*setting{
	required("app", pythonApp, `"app:application"`, "The module and the callable in it.",
		func(s scope) *string { return &s.runtime.Python.App }),
	value("interface", oneOf(WSGI, ASGI), WSGI, "WSGI runs on gunicorn, and ASGI on uvicorn.",
		func(s scope) *string { return &s.runtime.Python.Interface }),
	value("venv", filePath, "", "A virtual environment; a relative one starts at directory.",
		func(s scope) *string { return &s.runtime.Python.Venv }),
	value("args", commandLine, "", "Further arguments for the server.",
		func(s scope) *[]string { return &s.runtime.Python.Args }),
	value("process_pool", boolean, "false", "Whether each worker is a slot of its own, which scalws can scale.",
		func(s scope) *bool { return &s.runtime.Python.ProcessPool }),
	value("server_workers", integer(1, 1000), "2", "The workers of the one server, without process_pool.",
		func(s scope) *int { return &s.runtime.Python.ServerWorkers }),
}

var pythonApp = matching("Python app", `^[\pL_][\pL\pN_.-]*(:[\pL_].*)?$`, "write it as MODULE:NAME, as in mysite.wsgi:application")

func checkPythonSettings(scope, *visit) {}

func checkPythonHost(Runtime, func(key string, err error)) {}
