//go:build go1.21

// A connection from the supervisor, watched for what net/http does not report.

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
)

type shimListener struct{ *net.UnixListener }

func (listener shimListener) Accept() (net.Conn, error) {
	socket, err := listener.AcceptUnix()
	if err != nil {
		return nil, err
	}
	return &shimConnection{UnixConn: socket}, nil
}

type shimConnection struct {
	*net.UnixConn
	// Whether the current request has reached shimServeCall.
	hasCall atomic.Bool
	// Cancels the request's context, which net/http no longer does after a hijack.
	markLeft context.CancelFunc
	// Done once either side has closed it.
	open       context.Context
	markClosed context.CancelFunc
}

type shimConnectionKey struct{}

func shimConnectionContext(parent context.Context, socket net.Conn) context.Context {
	connection := socket.(*shimConnection)
	parent, connection.markLeft = context.WithCancel(context.WithValue(parent, shimConnectionKey{}, connection))
	connection.open, connection.markClosed = context.WithCancel(parent)
	return parent
}

func shimTrackState(socket net.Conn, state http.ConnState) {
	if state == http.StateIdle {
		socket.(*shimConnection).hasCall.Store(false)
	}
}

func (connection *shimConnection) Read(data []byte) (int, error) {
	size, err := connection.UnixConn.Read(data)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, net.ErrClosed) {
		connection.markLeft()
	}
	return size, err
}

// Write also ends a call that net/http refuses by itself, such as one for the path /%zz.
func (connection *shimConnection) Write(data []byte) (int, error) {
	if connection.hasCall.Load() {
		return connection.UnixConn.Write(data)
	}
	head, body, _ := bytes.Cut(data, []byte("\r\n\r\n"))
	_, err := fmt.Fprintf(connection.UnixConn, "%s\r\nContent-Length: %d\r\n%s: 1\r\n\r\n%s",
		head, len(body), shimDoneHeader, body)
	return len(data), err
}

func (connection *shimConnection) Close() error {
	connection.markClosed()
	return connection.UnixConn.Close()
}

// shimHijacked is the connection as an application takes it over.
type shimHijacked struct {
	net.Conn
	caller net.Addr
}

func (hijacked shimHijacked) RemoteAddr() net.Addr { return hijacked.caller }
