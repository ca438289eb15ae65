//go:build vm

package vm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http/cookiejar"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	flaskAddress = "127.0.0.1:8081"
	phpAddress   = "127.0.0.1:8082"

	sandboxConfig = `
tenants:
  acme:
    apps:
      shop:
        listen: ` + shopAddress + `
        runtime: {type: node, directory: "{{app}}", command: [node, server.js], writable: [../storage]}
      blog:
        listen: ` + flaskAddress + `
        runtime: {type: python, directory: "{{dir}}/blog", app: "app:app", process_pool: true}
        workers: {start_timeout: 3m}
      wiki:
        listen: ` + phpAddress + `
        runtime: {type: php-fpm, directory: "{{dir}}/wiki/public", writable: [..], php: {max_children: 2}}
`
)

func TestOrdinaryAppsWorkInTheSandbox(t *testing.T) {
	inGuest(t, func(b *testbed.Bed) {
		b.InstallApp("flask", "blog")
		b.InstallApp("php", "wiki")
		b.Output("mkdir", "-m", "777", "storage", "elsewhere")
		b.Serve(sandboxConfig)
		worker := b.WaitReady(shop, 1).Slots[0]
		b.Output("chown", "-R", "scalws-acme:", b.AppDir, "blog", "wiki")

		checkTenantUser(t, b, worker.Unit)
		checkConfinement(t, b)
		checkExposure(t, b, worker.Unit, 4.0)
		checkExposure(t, b, b.ActiveUnits("scalws*shop*.socket")[0], 2.5)
		checkExec(t, b)

		b.WaitReady("acme/blog", 1)
		b.WaitReady("acme/wiki", 1)
		for id, address := range map[string]string{"python": flaskAddress, "php": phpAddress} {
			checkChunkedUpload(t, b, address, id)
		}
		checkSession(t, b)
		checkDropIn(t, b)
	})
}

func checkTenantUser(t *testing.T, b *testbed.Bed, unit string) {
	uid := b.Get(shopAddress, "/").UID
	if entry := fmt.Sprintf("\nscalws-acme:x:%d:", uid); uid == 0 || !strings.Contains(fileText(b, "/etc/passwd"), entry) || b.Property(unit, "DynamicUser") != "no" {
		t.Errorf("the worker runs as %d, want the static user scalws-acme", uid)
	}
	b.WriteConfig(strings.Replace(sandboxConfig, "    apps:", "    user: root\n    apps:", 1))
	expectRefusal(t, "a reload with user: root", b.TryCtl("reload"), "root")
	b.WriteConfig(sandboxConfig)
}

func checkConfinement(t *testing.T, b *testbed.Bed) {
	status := expectAttempt(t, b, "read", "/proc/self/status", "")
	for _, line := range []string{"NoNewPrivs:\t1", "CapBnd:\t0000000000000000", "Seccomp:\t2"} {
		if !strings.Contains(status, line) {
			t.Errorf("the worker's status lacks %q", line)
		}
	}
	compileCache := b.Get(shopAddress, "/echo").Env["NODE_COMPILE_CACHE"]
	for _, path := range []string{"note", b.Path("storage/note"), "/var/lib/scalws-homes/acme/note", "/tmp/from-a-worker", compileCache + "/note"} {
		expectAttempt(t, b, "write", path, "")
	}
	if _, err := os.Stat("/tmp/from-a-worker"); err == nil {
		t.Error("the worker's /tmp is the host's")
	}
	expectAttempt(t, b, "write", b.Path("elsewhere/note"), "EROFS")
	expectAttempt(t, b, "read", fmt.Sprintf("/proc/%d/cmdline", os.Getpid()), "ENOENT")
	expectAttempt(t, b, "connect", "8082", "")
	expectAttempt(t, b, "interfaces", "", "")
}

func checkExposure(t *testing.T, b *testbed.Bed, unit string, most float64) {
	unit = strings.Replace(unit, ".socket", ".service", 1)
	report := b.Output("systemd-analyze", "security", "--no-pager", unit)
	found := regexp.MustCompile(`Overall exposure level for \S+ ([\d.]+)`).FindStringSubmatch(report)
	if found == nil {
		t.Fatalf("no score in:\n%s", report)
	}
	t.Logf("%s scores %s", unit, found[1])
	if score, err := strconv.ParseFloat(found[1], 64); err != nil || score > most {
		t.Errorf("want at most %.1f:\n%s", most, report)
	}
}

func checkExec(t *testing.T, b *testbed.Bed) {
	task := b.TryCtl("exec", "shop", "--", "sh", "-c", "id -un; cat /proc/self/cgroup; touch made ../storage/made && echo wrote; touch ../elsewhere/made")
	if !regexp.MustCompile(`^scalws-acme\n.*/scalws-acme.slice/.*\nwrote\n$`).MatchString(task.Stdout) || !strings.Contains(task.Stderr, "Read-only") {
		t.Errorf("exec = %+v, want the tenant's user, slice and sandbox", task)
	}
}

// A body of this size passes through a temporary file, and the id makes the app write to its directory.
func checkChunkedUpload(t *testing.T, b *testbed.Bed, address, id string) {
	const size = 3 * mib
	response, err := b.Client().Post("http://"+address+"/?id="+id, "application/octet-stream", io.MultiReader(bytes.NewReader(make([]byte, size))))
	b.Must(err)
	defer response.Body.Close()
	var echo testbed.Echo
	if err := json.NewDecoder(response.Body).Decode(&echo); err != nil || echo.Bytes != size || len(b.Deliveries()[id]) != 1 {
		t.Errorf("%s: a chunked upload gave %s, %d bytes and the deliveries %v: %v", id, response.Status, echo.Bytes, b.Deliveries()[id], err)
	}
}

func checkSession(t *testing.T, b *testbed.Bed) {
	client := b.Client()
	client.Jar, _ = cookiejar.New(nil)
	for visit := 1; visit <= 2; visit++ {
		if visit == 2 {
			b.Ctl("restart", "wiki")
		}
		response, err := client.Get("http://" + phpAddress + "/?session=1")
		b.Must(err)
		var page struct {
			Visits int
			INI    map[string]any
		}
		err = json.NewDecoder(response.Body).Decode(&page)
		response.Body.Close()
		if path := page.INI["session.save_path"]; err != nil || page.Visits != visit || path != "/var/lib/scalws-homes/acme" {
			t.Errorf("visit %d was counted as %d, in %v: %v", visit, page.Visits, path, err)
		}
	}
}

func checkDropIn(t *testing.T, b *testbed.Bed) {
	const dir = "/etc/systemd/system/scalws-acme-shop-.service.d"
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	b.WriteFile(dir+"/local.conf", "[Service]\nReadWritePaths="+b.Path("elsewhere")+"\n")
	b.Systemctl("daemon-reload")
	before := b.App(shop).Revision
	b.Ctl("restart", "shop")
	if b.App(shop).Revision == before {
		t.Error("the restart made no new revision")
	}
	expectAttempt(t, b, "write", b.Path("elsewhere/note"), "")
}
