package child

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/weir/weir/config"
)

// noExemptions is a value of no_proxy that exempts no host from the proxy.
//
// Chromium on Linux bypasses the proxy for localhost unless the list has the item <-loopback>.
// But a shell that evaluates the value would take < and > for redirections. So the item is
// wrapped in ${weir+…}, which a shell or make expands to nothing, because $weir is unset.
const noExemptions = "${weir+,<-loopback>,}"

// forwardProxy returns the first forward proxy, or nil.
func (c Command) forwardProxy() *config.Proxy {
	if i := slices.IndexFunc(c.config.Proxies, func(p config.Proxy) bool { return p.Upstream == config.Forward }); i >= 0 {
		return &c.config.Proxies[i]
	}
	return nil
}

// environment returns the program's environment: weir's own, with the proxy variables pointing
// at the forward proxy if there is one. It warns about each inherited variable that it replaces.
func (c Command) environment() []string {
	env := append(os.Environ(), "WEIR_ADDRESS="+c.Service.Addr(c.config.Proxies[0].Name))
	p := c.forwardProxy()
	if p == nil {
		return env
	}
	address, noProxy := c.Service.Addr(p.Name), ""
	if runtime.GOOS == "linux" {
		noProxy = noExemptions
	}
	// An empty value removes the variable. An inherited value could let traffic bypass the proxy.
	values := map[string]string{
		"http_proxy": "http://" + address, "https_proxy": "http://" + address, "all_proxy": "socks5h://" + address,
		"ftp_proxy": "", "no_proxy": noProxy,
	}

	var replaced []string
	env = slices.DeleteFunc(env, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		_, isProxy := values[strings.ToLower(name)]
		if isProxy && value != "" && value != noExemptions {
			replaced = append(replaced, name)
		}
		return isProxy
	})
	if replaced != nil {
		c.print(slog.LevelWarn, fmt.Sprintf("the command does not inherit %s, so that all of its traffic goes through weir", strings.Join(replaced, ", ")))
	}
	for name, value := range values {
		if value != "" {
			env = append(env, name+"="+value, strings.ToUpper(name)+"="+value)
		}
	}
	if runtime.GOOS != "windows" {
		// Python's httpx fails on a SOCKS URL unless an optional package is installed. Python
		// ignores the case of these names and uses the last match, so this odd spelling gives it an
		// HTTP URL. The spelling also comes last when bash passes the variables on, and no other
		// program reads it.
		env = append(env, "aLl_proxy=http://"+address)
	}
	return append(env, "NODE_USE_ENV_PROXY=1")
}
