package agent

import (
	"errors"
	"fmt"
	"os/user"
	"strconv"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
)

// findOperators returns none under a user manager, which can give nobody else a file.
func (a *agent) findOperators(cfg *config.Config) ([]admin.Operator, error) {
	if a.options.User {
		return nil, nil
	}
	var operators []admin.Operator
	var faults []error
	index := map[string]int{}
	for _, t := range cfg.Tenants {
		for _, name := range t.Operators {
			u, err := user.Lookup(name)
			if err != nil {
				faults = append(faults, fmt.Errorf("tenant %s: operators: %w; create the user, or remove the name", t.Name, err))
				continue
			}
			if _, known := index[u.Uid]; !known {
				uid, err := strconv.Atoi(u.Uid)
				faults = append(faults, err)
				index[u.Uid], operators = len(operators), append(operators, admin.Operator{Name: name, UID: uid})
			}
			o := &operators[index[u.Uid]]
			o.Tenants = append(o.Tenants, t.Name)
		}
	}
	return operators, errors.Join(faults...)
}
