package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// The two hosts are network namespaces, joined by a veth pair and with no route out. The test and
// its servers run on the near host, which has every address up to 192.0.2.127. weir runs on the far host.
const (
	nearHost, farHost   = "192.0.2.1", "192.0.2.254"
	nearHost6, farHost6 = "2001:db8::1", "2001:db8::2"

	// farVariable holds the far namespace's name, in a test process that runs on the near host.
	farVariable = "WEIR_TEST_FAR"
	// binaryVariable holds the path of weir, so that the process on the near host need not build it again.
	binaryVariable = "WEIR_TEST_BINARY"
)

// A farSide runs programs on the far host.
type farSide struct {
	ioPath
	hostsFile string // This file is mounted as the far host's /etc/hosts.
}

var lastNamespace atomic.Int64

// onTwoHosts runs a test on each path, in a copy of this process on the near host.
func onTwoHosts(t *testing.T, test func(*testing.T, farSide)) {
	t.Helper()
	onEachPath(t, func(t *testing.T, p ioPath) {
		if os.Getenv(farVariable) != "" {
			far := farSide{p, filepath.Join(t.TempDir(), "hosts")}
			far.setAddress(t, nearHost)
			test(t, far)
			return
		}
		near, far := makeTwoHosts(t)
		only := "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
		cmd := exec.CommandContext(t.Context(), "ip", "netns", "exec", near, os.Args[0], only, "-test.v", "-test.timeout=0",
			fmt.Sprint("-soak=", *soakTime), fmt.Sprint("-soak-seed=", *soakSeed))
		cmd.Env = append(os.Environ(), farVariable+"="+far, binaryVariable+"="+weirBinary)
		out, err := cmd.CombinedOutput()
		t.Logf("%s", out)
		if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
			t.Error("it did not pass on the near host:", err)
		}
	})
}

func ip(args string) error {
	if out, err := exec.Command("ip", strings.Fields(args)...).CombinedOutput(); err != nil {
		return fmt.Errorf("ip %s: %w: %s", args, err, out)
	}
	return nil
}

func makeTwoHosts(t *testing.T) (near, far string) {
	t.Helper()
	id := fmt.Sprint(os.Getpid(), "-", lastNamespace.Add(1))
	near, far = "weir-near-"+id, "weir-far-"+id
	for _, name := range []string{near, far} {
		if err := ip("netns add " + name); err != nil {
			t.Skip("this needs root and iproute2:", err)
		}
		t.Cleanup(func() { must(t, ip("netns delete "+name)) })
	}
	// Loopback's large MTU would hide what a real interface does to batches of datagrams.
	must(t, ip("link add v netns "+near+" mtu 1280 type veth peer v netns "+far+" mtu 1280"))
	for name, addresses := range map[string][]string{
		near: {nearHost + "/24", nearHost6 + "/64 nodad", "fe80::1/64 nodad"},
		far:  {farHost + "/24", farHost6 + "/64 nodad", "fe80::2/64 nodad"},
	} {
		for _, address := range addresses {
			must(t, ip("-n "+name+" address add dev v "+address))
		}
		must(t, ip("-n "+name+" link set v up"))
		must(t, ip("-n "+name+" link set lo up"))
	}
	must(t, ip("-n "+near+" route add local 192.0.2.0/25 dev lo"))
	return near, far
}

// originName is a host name that the far host resolves to the address last given to setAddress.
const originName = "origin.test"

func (f farSide) setAddress(t *testing.T, address string) {
	t.Helper()
	must(t, os.WriteFile(f.hostsFile, []byte("127.0.0.1 localhost\n"+address+" "+originName+"\n"), 0o600))
}

// byName replaces the host in a near server's address with originName.
func byName(address string) string { return net.JoinHostPort(originName, portOf(address)) }

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// command returns the arguments of ip that run a program on the far host.
func (f farSide) command(args ...string) []string {
	return append([]string{"netns", "exec", os.Getenv(farVariable), "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, f.hostsFile}, args...)
}

// startWithAdmin runs weir on the far host with text as its configuration, and with an admin
// server that the near host can reach. wrapper is put before weir on the command line.
func (f farSide) startWithAdmin(t *testing.T, text string, wrapper ...string) adminWeir {
	t.Helper()
	m := adminWeir{file: filepath.Join(t.TempDir(), "weir.toml"), token: "s3cr3t-t0k3n"}
	m.write(t, text)
	args := slices.Concat(wrapper, []string{"env", "WEIR_TOKEN=" + m.token, weirBinary, "run", "--config", m.file, "--admin", farHost + ":0", "--disable", string(f.ioPath)})
	m.weir = launch(t, "ip", f.command(args...)...)
	m.address, m.admin = net.JoinHostPort(farHost, portOf(m.address)), m.adminAddress(t, "admin.listen")
	return m
}
