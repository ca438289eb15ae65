//go:build vm

package vm

import "strings"

// checkNeedrestart makes every worker, session and proxy look out of date, as an upgrade of a library would.
func (p installation) checkNeedrestart() {
	p.t.Helper()
	const bystander = "bystander.service"
	p.Output("systemd-run", "--unit="+bystander, "--service-type=exec", "node", "-e", "setInterval(() => {}, 1000)")
	defer p.Systemctl("stop", bystander)
	for _, program := range []string{"/usr/bin/node", "/usr/bin/scalws-proxy"} {
		p.Output("cp", "-p", program, program+".new")
		p.Output("mv", program+".new", program)
	}
	ours := append(p.ActiveUnits("scalws-*.service"), p.ActiveUnits("scalws_proxy-*.service")...)
	invocations := func(units ...string) string {
		return p.Systemctl(append([]string{"show", "--property=Id,InvocationID"}, units...)...)
	}
	oursBefore, bystanderBefore := invocations(ours...), invocations(bystander)

	result := p.Exec("needrestart", "-l", "-r", "a")
	report := result.Stdout + result.Stderr
	p.t.Logf("needrestart:\n%s", report)
	if invocations(bystander) == bystanderBefore {
		p.t.Error("needrestart did not restart a unit that is not exempt")
	}
	if after := invocations(ours...); after != oursBefore {
		p.t.Errorf("needrestart restarted our units; they were\n%s\nand are\n%s", oursBefore, after)
	}
	for _, unit := range ours {
		if !strings.Contains(report, unit) {
			p.t.Errorf("needrestart does not list %s as out of date", unit)
		}
	}
}
