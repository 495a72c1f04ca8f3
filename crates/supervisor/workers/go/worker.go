//go:build go1.21

// The worker's process: its load check, its server and its end. See docs/worker-protocol.md.

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"reflect"
	"runtime/debug"
)

// shimCheckLoad also refuses an application that could only answer 404. Other routers do not show that.
func shimCheckLoad() error {
	handler, err := shimHandler()
	if mux, ok := handler.(*http.ServeMux); ok && shimIsApp() && reflect.ValueOf(mux).Elem().IsZero() {
		return fmt.Errorf("%s has no routes; add them where it is declared or in init, since main never runs", shimSymbol)
	}
	return err
}

func main() {
	if err := shimCheckLoad(); err != nil {
		shimSendFailure(shimNoCall, shimFail(err.Error(), ""))
	} else {
		// Go cannot catch a failed allocation. This makes it end the process with SIGABRT, which the
		// supervisor can tell from an exit.
		debug.SetTraceback("crash")
		socket := os.NewFile(shimListenerDescriptor, "listener")
		listener, err := net.FileListener(socket)
		shimMust(err)
		socket.Close()
		server := http.Server{
			Handler: http.HandlerFunc(shimServeCall), ConnContext: shimConnectionContext, ConnState: shimTrackState,
		}
		shimSend("loaded", shimNoCall, "")
		go func() { shimMust(server.Serve(shimListener{listener.(*net.UnixListener)})) }()
	}
	io.Copy(io.Discard, shimControl)
}
