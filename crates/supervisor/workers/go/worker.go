//go:build go1.21 && !adapter

// The worker's process: its start, its server and its end. See docs/worker-protocol.md.

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"syscall"
)

const (
	shimListenerDescriptor = 3
	shimControlDescriptor  = 4
)

var shimControl = os.NewFile(shimControlDescriptor, "control")

// shimStart has no variables to set and no folder to enter: the process was started with both.
func shimStart() shimConfig {
	syscall.CloseOnExec(shimListenerDescriptor)
	syscall.CloseOnExec(shimControlDescriptor)
	// Go's runtime stops ignoring it. It is caught here, since children would inherit its being ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	os.Unsetenv("CONSOLE_LIBRARIES")
	var load struct {
		Config shimConfig `json:"config"`
	}
	err := json.NewDecoder(shimControl).Decode(&load)
	if err == io.EOF {
		os.Exit(0)
	}
	shimMust(err)
	return load.Config
}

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
