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

// noExemptions is a no_proxy that exempts nothing. Chromium on Linux goes round a proxy for
// localhost unless one item of the list is <-loopback>, which a shell would take for redirections.
// With the braces, a shell or make that expands the value gets an unset variable, and so nothing.
const noExemptions = "${weir+,<-loopback>,}"

// forward returns the first forward proxy, or nil.
func (c Command) forward() *config.Proxy {
	if i := slices.IndexFunc(c.config.Proxies, func(p config.Proxy) bool { return p.Upstream == config.Forward }); i >= 0 {
		return &c.config.Proxies[i]
	}
	return nil
}

// environment returns the command's variables, and says which of weir's own it has replaced.
func (c Command) environment() []string {
	env := append(os.Environ(), "WEIR_ADDRESS="+c.Server.Addr(c.config.Proxies[0].Name))
	p := c.forward()
	if p == nil {
		return env
	}
	address, noProxy := c.Server.Addr(p.Name), ""
	if runtime.GOOS == "linux" {
		noProxy = noExemptions
	}
	// An empty value removes the variable. An inherited one would let traffic go round the proxy.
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
		c.say(slog.LevelWarn, fmt.Sprintf("the command does not inherit %s, so that all of its traffic goes through weir", strings.Join(replaced, ", ")))
	}
	for name, value := range values {
		if value != "" {
			env = append(env, name+"="+value, strings.ToUpper(name)+"="+value)
		}
	}
	if runtime.GOOS != "windows" {
		// Python's httpx fails on a SOCKS URL unless an extra is installed. Python reads names in any
		// case, and the last one wins. This spelling comes last in bash too, and no other program reads it.
		env = append(env, "aLl_proxy=http://"+address)
	}
	return append(env, "NODE_USE_ENV_PROXY=1")
}
