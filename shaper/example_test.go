package shaper_test

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/weir/weir/shaper"
)

// A web server whose downloads share 100 Mbit/s, with at most 20 Mbit/s for each client.
func ExampleNewListener() {
	down := shaper.New(shaper.Settings{Rate: 100 * shaper.Mbit, ClientRate: 20 * shaper.Mbit})

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 250_000))
	}))
	server.Listener = shaper.NewListener(server.Listener, nil, down)
	server.Start()
	defer server.Close()

	start := time.Now()
	response, err := http.Get(server.URL)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	n, _ := io.Copy(io.Discard, response.Body)
	fmt.Println(n, "bytes; slowed:", time.Since(start) > 90*time.Millisecond)
	// Output: 250000 bytes; slowed: true
}

// A deadline also applies to the wait for the shaper.
func ExampleNewConn() {
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, far) }()

	conn := shaper.NewConn(near, nil, shaper.New(shaper.Settings{Rate: 64 * shaper.Kbit}))
	defer conn.Close()
	_ = conn.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
	_, err := conn.Write(make([]byte, 1<<20))
	fmt.Println(os.IsTimeout(err))
	// Output: true
}

func ExampleShaper_Reader() {
	r := shaper.New(shaper.Settings{Rate: 1 * shaper.MB}).Reader(strings.NewReader("at one megabyte a second"))
	defer r.Close()
	if _, err := io.Copy(os.Stdout, r); err != nil {
		log.Print(err)
	}
	// Output: at one megabyte a second
}

// The rate can change while data flows.
func ExampleShaper_Writer() {
	s := shaper.New(shaper.Settings{Rate: 1 * shaper.Kbit})
	w := s.Writer(io.Discard)
	defer w.Close()
	time.AfterFunc(10*time.Millisecond, func() { s.Set(shaper.Settings{Rate: 1 * shaper.Gbit}) })
	fmt.Println(w.Write(make([]byte, 1_000_000)))
	// Output: 1000000 <nil>
}

type printer struct{}

func (printer) Send(datagrams [][]byte) { fmt.Printf("sent %s\n", datagrams) }

// With no queue, a shaper is a plain token bucket.
func ExampleShaper_OpenFlow() {
	s := shaper.New(shaper.Settings{PacketRate: 1, PacketBurst: 2, Queue: shaper.Bytes(0)})
	flow := s.OpenFlow(shaper.Client{}, nil, printer{})
	defer flow.Close()
	fmt.Println("dropped", flow.Offer([]byte("one"), []byte("two"), []byte("three")))
	// Output:
	// sent [one two]
	// dropped 1
}

// Two shapers are members of one link. While both are busy, the first gets three quarters of the rate.
func ExampleNewLink() {
	line := shaper.NewLink(shaper.LinkSettings{Rate: 8 * shaper.Mbit})
	video := shaper.New(shaper.Settings{Link: line, Weight: 3}).Writer(io.Discard)
	backup := shaper.New(shaper.Settings{Link: line}).Writer(io.Discard)

	start := time.Now()
	_, _ = video.Write(make([]byte, 50_000))
	_, _ = backup.Write(make([]byte, 50_000))
	fmt.Println("slowed:", time.Since(start) > 90*time.Millisecond)
	// Output: slowed: true
}
