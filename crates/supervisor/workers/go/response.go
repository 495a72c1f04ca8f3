//go:build go1.21

// The handler's http.ResponseWriter. It holds a short answer until the handler returns, so that the
// answer can end the call and a panic can still replace it. A flush or a long answer starts a stream.

package main

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

const (
	shimDoneHeader   = "X-Console-Done"
	shimFailedHeader = "X-Console-Failed"
	shimMaxHeld      = 64 << 10
)

var shimErrEnded = errors.New("the handler has returned, so its response is closed")

type shimResponse struct {
	inner   http.ResponseWriter
	request *http.Request
	// A goroutine that outlives the handler must not write into the connection's next call.
	lock                           sync.Mutex
	status                         int
	held                           []byte
	hasBegun, isHijacked, hasEnded bool
}

func (response *shimResponse) Header() http.Header { return response.inner.Header() }

// Unwrap lets an http.ResponseController set deadlines and full duplex.
func (response *shimResponse) Unwrap() http.ResponseWriter { return response.inner }

func (response *shimResponse) WriteHeader(status int) {
	response.lock.Lock()
	defer response.lock.Unlock()
	if response.status == 0 && (status/100 != 1 || status == http.StatusSwitchingProtocols && shimIsApp()) {
		response.status = status
	}
}

func (response *shimResponse) Write(data []byte) (int, error) {
	response.lock.Lock()
	defer response.lock.Unlock()
	if err := response.prepareWrite(); err != nil {
		return 0, err
	}
	if !response.hasBegun && len(response.held)+len(data) <= shimMaxHeld {
		response.held = append(response.held, data...)
		return len(data), nil
	}
	if err := response.beginStream(); err != nil {
		return 0, err
	}
	return response.inner.Write(data)
}

func (response *shimResponse) Flush() { response.FlushError() }

func (response *shimResponse) FlushError() error {
	response.lock.Lock()
	defer response.lock.Unlock()
	if err := response.prepareWrite(); err != nil {
		return err
	}
	if err := response.beginStream(); err != nil {
		return err
	}
	return http.NewResponseController(response.inner).Flush()
}

func (response *shimResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	response.lock.Lock()
	defer response.lock.Unlock()
	if !shimIsApp() {
		return nil, nil, errors.New("only an application can take over its connection; set handler_style to app")
	}
	if response.hasEnded {
		return nil, nil, shimErrEnded
	}
	// Some WebSocket libraries send their 101 through WriteHeader.
	if response.status == http.StatusSwitchingProtocols && !response.isHijacked {
		response.inner.WriteHeader(response.status)
	} else if response.status != 0 {
		if err := response.beginStream(); err != nil {
			return nil, nil, err
		}
	}
	socket, buffers, err := http.NewResponseController(response.inner).Hijack()
	if err != nil {
		return nil, nil, err
	}
	response.isHijacked = true
	return shimHijacked{socket, shimCallerAddress(response.request)}, buffers, nil
}

// CloseNotify is deprecated, but Gin's streams need it.
func (response *shimResponse) CloseNotify() <-chan bool {
	left := make(chan bool, 1)
	context.AfterFunc(response.request.Context(), func() { left <- true })
	return left
}

func (response *shimResponse) prepareWrite() error {
	switch {
	case response.hasEnded:
		return shimErrEnded
	case response.isHijacked:
		return http.ErrHijacked
	case response.status == 0:
		response.status = http.StatusOK
	}
	return nil
}

// end refuses later writes. The other fields no longer change after it.
func (response *shimResponse) end() {
	response.lock.Lock()
	defer response.lock.Unlock()
	response.prepareWrite()
	response.hasEnded = true
}

func (response *shimResponse) beginStream() error {
	if response.hasBegun {
		return nil
	}
	if err := shimCheckStatus(response.status); err != nil {
		return err
	}
	response.hasBegun = true
	response.prepareHeader()
	response.inner.WriteHeader(response.status)
	_, err := response.inner.Write(response.held)
	response.held = nil
	return err
}

// sendWhole sends what is held, as the answer that ends the call.
func (response *shimResponse) sendWhole(hasFailed bool) error {
	header := response.prepareHeader()
	if hasFailed {
		for name := range header {
			header.Del(name)
		}
		header.Set(shimFailedHeader, "1")
		response.status, response.held = http.StatusInternalServerError, nil
	}
	header.Set(shimDoneHeader, "1")
	// A handler may answer HEAD with a length and no body.
	if len(response.held) > 0 || response.request.Method != http.MethodHead {
		header.Set("Content-Length", strconv.Itoa(len(response.held)))
	}
	response.inner.WriteHeader(response.status)
	response.inner.Write(response.held) // Refused for a 204 or a 304, which have no body.
	return http.NewResponseController(response.inner).Flush()
}

func (response *shimResponse) prepareHeader() http.Header {
	header := response.inner.Header()
	for _, ours := range [...]string{shimDoneHeader, shimFailedHeader, "Connection", "Transfer-Encoding"} {
		header.Del(ours)
	}
	if _, isSet := header["Date"]; !isSet {
		header["Date"] = nil // The server adds its own.
	}
	if location := header.Get("Location"); location != "" && shimIsApp() {
		header.Set("Location", shimBelowPrefix(location, response.request.Header.Get("X-Forwarded-Prefix")))
	}
	return header
}

// shimBelowPrefix keeps a redirect within the application. net/http has no setting for a prefix, so
// ServeMux and http.Redirect name paths from the host's root.
func shimBelowPrefix(location, prefix string) string {
	rest, hasPrefix := strings.CutPrefix(location, prefix)
	isBelow := hasPrefix && (rest == "" || strings.ContainsAny(rest[:1], "/?#"))
	if isBelow || !strings.HasPrefix(location, "/") || strings.HasPrefix(location, "//") {
		return location
	}
	return prefix + location
}
