# frozen_string_literal: true

require "io/wait"
require "socket"
require_relative "failure"
require_relative "request"

module FissionConsole
  # The supervisor closed the connection: the caller left, or the call timed out.
  class CallerLeft < IOError; end

  # HTTP/1.1 with the supervisor, one call at a time.
  class Connection
    HEAD_END = "\r\n\r\n"
    # These describe the connection, so a handler's own are dropped.
    OWN_HEADERS = /\A(connection|content-length|transfer-encoding|x-console-done|x-console-failed)\z/
    HEADER_NAME = /\A[\w!\#$%&'*+.^`|~-]+\z/
    CONTROL = /[\x00-\x08\x0a-\x1f\x7f]/

    # @param socket [UNIXSocket]
    def initialize(socket)
      @socket = socket
    end

    # @return [UNIXSocket]
    def to_io = @socket

    # @return [Request, nil] without its body; nil at the connection's end
    def read_head
      head = @socket.gets(HEAD_END)
      Request.new(head) if head&.end_with?(HEAD_END)
    rescue Errno::ECONNRESET
      nil
    end

    # @param length [Integer]
    # @return [String]
    def read_body(length)
      body = @socket.read(length)
      body&.bytesize == length ? body : raise(CallerLeft, "the request ended early")
    rescue Errno::ECONNRESET
      raise CallerLeft, "the request ended early"
    end

    # @return [Boolean] whether the supervisor gave up the call whose request has been read
    def abandoned? = !@socket.wait_readable(0).nil?

    # @param status [Integer]
    # @param headers [Array<Array(String, String)>] the handler's
    # @param own [String] our header lines
    # @param body [String]
    # @return [void]
    def write_head(status, headers, own, body = "")
      lines = headers.filter_map { |name, value| header_line(name, value) }
      write("HTTP/1.1 #{status} \r\n#{lines.join}#{own}\r\n", body)
    end

    # @param part [String] an empty one ends the body
    # @return [void]
    def write_chunk(part) = write("#{part.bytesize.to_s(16)}\r\n", part, "\r\n")

    # @return [void]
    def close = @socket.close

    # @return [Boolean]
    def closed? = @socket.closed?

    private

    # @return [void]
    def write(*parts)
      @socket.write(*parts)
    rescue Errno::EPIPE, Errno::ECONNRESET
      raise CallerLeft, "the caller has left"
    end

    # @return [String, nil]
    def header_line(name, value)
      unless name.b.match?(HEADER_NAME) && !value.match?(CONTROL)
        raise HandlerError, "the response's header #{name.inspect} has a character that HTTP does not allow"
      end

      "#{name}: #{value}\r\n" unless name.match?(OWN_HEADERS)
    end
  end
end
