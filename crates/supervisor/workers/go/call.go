//go:build go1.21

// One call, from the supervisor's request to its end.

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

// How long a call that is past its deadline waits for the supervisor to time it out.
const shimTimeoutGrace = 500 * time.Millisecond

func shimServeCall(w http.ResponseWriter, r *http.Request) {
	connection := r.Context().Value(shimConnectionKey{}).(*shimConnection)
	connection.hasCall.Store(true)
	id, isDone := r.Header.Get("X-Console-Call"), false
	// Deferred, since the handler may also leave by runtime.Goexit.
	defer func() {
		if !isDone {
			shimSend("done", id, "")
		}
	}()

	deadline := time.Now().Add(time.Duration(shimSettings.TimeoutMs) * time.Millisecond)
	response := &shimResponse{inner: w, request: r}
	failure := shimRunHandler(response, r, deadline)
	response.end()
	if err := shimCheckStatus(response.status); err != nil && failure == nil && !response.isHijacked {
		failure = shimFail(err.Error(), "")
	}
	if failure != nil {
		shimSendFailure(id, failure)
	}

	switch {
	case response.isHijacked:
		// Goroutines that the handler started may go on with a WebSocket.
		if failure == nil {
			shimAwaitClose(connection, deadline.Add(shimTimeoutGrace))
		}
		connection.Close()
	case !time.Now().Before(deadline):
		// The handler may have given up because its context ended, so this is no answer.
		shimAwaitClose(connection, deadline.Add(shimTimeoutGrace))
		panic(http.ErrAbortHandler)
	case !response.hasBegun:
		isDone = response.sendWhole(failure != nil) == nil
	case http.NewResponseController(w).Flush() != nil || failure != nil:
		panic(http.ErrAbortHandler)
	}
}

func shimRunHandler(w http.ResponseWriter, r *http.Request, deadline time.Time) *shimFailure {
	running, cancel := context.WithDeadline(r.Context(), deadline)
	defer cancel()
	request := r.WithContext(running)
	// A handler may write its answer while it reads, which net/http does not allow with a body on the wire.
	if !shimIsApp() && request.ContentLength > 0 {
		body := make([]byte, request.ContentLength)
		if _, err := io.ReadFull(request.Body, body); err != nil {
			panic(http.ErrAbortHandler)
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	shimDescribeCaller(request)
	shimReadParams(request)
	request.Header.Del("X-Console-Call")
	request.Header.Del("X-Console-Params")

	failure := shimInvoke(w, request)
	// net/http does this only for its own copy of the request.
	if request.MultipartForm != nil {
		request.MultipartForm.RemoveAll()
	}
	return failure
}

func shimDescribeCaller(request *http.Request) {
	request.RemoteAddr = shimCallerAddress(request).String()
	if request.Header.Get("X-Forwarded-Proto") == "https" {
		request.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
}

// shimCallerAddress is 0.0.0.0 for a job or a schedule. The caller's port is not known.
func shimCallerAddress(request *http.Request) net.Addr {
	if address := net.ParseIP(request.Header.Get("X-Forwarded-For")); address != nil {
		return &net.TCPAddr{IP: address}
	}
	return &net.TCPAddr{IP: net.IPv4zero}
}

func shimReadParams(request *http.Request) {
	encoded := request.Header.Get("X-Console-Params")
	// Go 1.21 has no path values.
	setter, hasPathValues := any(request).(interface{ SetPathValue(name, value string) })
	if encoded == "" || !hasPathValues {
		return
	}
	params, _ := url.ParseQuery(encoded) // The supervisor encoded it.
	for name := range params {
		setter.SetPathValue(name, params.Get(name))
	}
}

func shimAwaitClose(connection *shimConnection, deadline time.Time) {
	waiting, cancel := context.WithDeadline(connection.open, deadline)
	defer cancel()
	<-waiting.Done()
}
