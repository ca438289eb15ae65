package docroot

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestResolve(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	root := Root{Dir: top + "/public", Deny: []string{"/private/", "/uploads/*.php", "*.SQL"}}
	for name := range strings.FieldsSeq(`index.php a.css up.jpg admin/index.php docs/index.html bare/x .env .git/config
		.well-known/acme/t .well-known/.x sub/.well-known/t c.php.bak c.php~ C.PHP v.phtml db.inc private/k privateer
		uploads/2/evil.php uploads/2/ok.png a/dump.sql ../secret`) {
		check(os.MkdirAll(filepath.Dir(filepath.Join(root.Dir, name)), 0o755))
		check(os.WriteFile(filepath.Join(root.Dir, name), nil, 0o644))
	}
	for link, to := range map[string]string{"out": "../secret", "up": "..", "env.txt": ".env", "src.txt": "index.php", "pic.php": "up.jpg", "b.css": root.Dir + "/a.css"} {
		check(os.Symlink(to, filepath.Join(root.Dir, link)))
	}

	front := Target{Script, "/index.php", "index.php", ""}
	for urlPath, want := range map[string]Target{
		"/": front, "/no/such/page": front, "/bare/": front, "/index.php": front,
		"/index.php/a/b/":     {Script, "/index.php", "index.php", "/a/b/"},
		"/admin/":             {Script, "/admin/index.php", "admin/index.php", ""},
		"/admin":              {AddSlash, "/admin", "", ""},
		"/docs/":              {File, "/docs/index.html", "docs/index.html", ""},
		"//a.css":             {File, "/a.css", "a.css", ""},
		"/b.css":              {File, "/b.css", "a.css", ""},
		"/privateer":          {File, "/privateer", "privateer", ""},
		"/uploads/2/ok.png":   {File, "/uploads/2/ok.png", "uploads/2/ok.png", ""},
		"/.well-known/acme/t": {File, "/.well-known/acme/t", ".well-known/acme/t", ""},
	} {
		if got := root.Resolve(urlPath); got != want {
			t.Errorf("%s is %+v, want %+v", urlPath, got, want)
		}
	}
	for urlPath := range strings.FieldsSeq(`/up.jpg/x.php /up.jpg/ /missing.php /.env /.git/config /.well-known/.x /sub/.well-known/t
		/c.php.bak /c.php~ /C.PHP /v.phtml /db.inc /index.php. /private /private/k /PRIVATE/k /uploads/2/evil.php /uploads/2/evil.php/x
		/a/dump.sql /../secret /docs/../../secret /out /up/secret /env.txt /src.txt /pic.php` + " /a.css\x00.php") {
		if got := root.Resolve(urlPath); got.Kind != NotFound {
			t.Errorf("%q is %+v, want not found", urlPath, got)
		}
	}
}
