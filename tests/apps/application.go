// The application that go.rs deploys.
package main

import (
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
)

var (
	App     = http.NewServeMux()
	gate    = make(chan bool)
	arrived atomic.Int32
	crowd   sync.WaitGroup
	notes   sync.Map
)

func init() {
	crowd.Add(20)
	for path, handler := range map[string]http.HandlerFunc{
		"/": describe, "/tree/": describe, "/words": words, "/endless": endless, "/socket": socket, "/fail": fail,
		"/open": func(http.ResponseWriter, *http.Request) { gate <- true },
		"/crowd": func(w http.ResponseWriter, _ *http.Request) {
			crowd.Done()
			crowd.Wait()
			fmt.Fprint(w, arrived.Add(1))
		},
		"/stall": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done(); notes.Store("stalled", true) },
		"/size": func(w http.ResponseWriter, r *http.Request) {
			size, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, size)
		},
		"/note":  func(w http.ResponseWriter, r *http.Request) { _, ok := notes.Load(r.URL.RawQuery); fmt.Fprint(w, ok) },
		"/after": after, "/child": child,
		"/crash": func(http.ResponseWriter, *http.Request) { go panic("in a goroutine"); select {} },
	} {
		App.Handle(path, handler)
	}
}

func describe(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", r.RemoteAddr, " ", r.Host, " ", r.Header["X-Console-Call"])
}

func send(w http.ResponseWriter, text string) {
	io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

func words(w http.ResponseWriter, r *http.Request) {
	send(w, "first")
	<-gate
	if r.URL.RawQuery == "fail" {
		panic("in mid-stream")
	}
	send(w, "second")
}

func endless(w http.ResponseWriter, r *http.Request) {
	send(w, "first")
	<-r.Context().Done()
	notes.Store("left", true)
}

func fail(w http.ResponseWriter, _ *http.Request) {
	io.WriteString(w, "half")
	panic("before the answer")
}

func after(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "8")
	send(w, "answered")
	<-gate
	panic("after the answer")
}

func child(w http.ResponseWriter, _ *http.Request) {
	found, _ := exec.Command("sh", "-c", "env | grep ^CONSOLE_; ls -l /proc/$$/fd | grep socket; grep SigIgn /proc/$$/status").Output()
	w.Write(found)
}

// socket answers short text frames in upper case, from a goroutine that outlives the handler.
func socket(w http.ResponseWriter, r *http.Request) {
	connection, buffers, err := w.(http.Hijacker).Hijack()
	if err != nil {
		panic(err)
	}
	accept := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	fmt.Fprintf(connection, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"+
		"Sec-WebSocket-Accept: %s\r\n\r\n", base64.StdEncoding.EncodeToString(accept[:]))
	go func() {
		defer connection.Close()
		defer notes.Store("closed", true)
		for head := make([]byte, 6); ; {
			if _, err := io.ReadFull(buffers, head); err != nil || head[0] != 0x81 {
				return
			}
			text := make([]byte, head[1]&0x7f)
			io.ReadFull(buffers, text)
			for index := range text {
				text[index] ^= head[2+index%4]
			}
			connection.Write(append([]byte{0x81, byte(len(text))}, strings.ToUpper(string(text))...))
		}
	}()
}
