# frozen_string_literal: true

require_relative "call"
require_relative "connection"
require_relative "context"
require_relative "stream"

module FissionConsole
  # A handler's call, from its request's head to the end of its background work.
  class Exchange
    DONE = "x-console-done: 1\r\n"
    FAILED = "content-length: 0\r\nx-console-failed: 1\r\n"
    CHUNKED = "transfer-encoding: chunked\r\n"
    STATUSES_WITHOUT_BODY = [204, 304].freeze

    # @param connection [Connection]
    # @param request [Request]
    # @param assignment [Assignment]
    def initialize(connection, request, assignment)
      @connection = connection
      @request = request
      @call = Call.new(request.id, assignment)
      @context = Context.new(request)
    end

    # @param function [Function]
    # @yield when the connection is free for another call
    # @return [void]
    def run(function)
      answer(function)
      yield unless @connection.closed?
      @context.background.finish { |error| @call.report(error) }
    ensure
      @call.done unless @said_done
      @call.leave
    end

    private

    # @return [void]
    def answer(function)
      @request.body = @connection.read_body(@request.content_length)
      # A call may time out while it waits for a thread.
      return if Thread.current != Thread.main && @connection.abandoned?

      response = function.call(@context)
      response.body.is_a?(Stream) ? send_stream(response) : send_whole(response)
      @complete = true
    rescue Exception => e
      send_failure(e) unless e.is_a?(CallerLeft)
    ensure
      @connection.close unless @complete
    end

    # @return [void]
    def send_whole(response)
      body = response.body
      is_done = @context.background.empty?
      own = "#{"content-length: #{body.bytesize}\r\n" unless bodiless_status?(response)}#{DONE if is_done}"
      @connection.write_head(response.status, response.headers_for(body), own, bodiless?(response) ? "" : body)
      @said_done = is_done
    end

    # The head waits for the first part, which gives the content type, and until which a failure is a plain 500.
    # @return [void]
    def send_stream(response)
      return skip_stream(response) if bodiless?(response)

      response.body.drain do |part|
        start_stream(response, part) unless @streaming
        @connection.write_chunk(part) unless part.empty?
      end
      start_stream(response, "") unless @streaming
      @connection.write_chunk("")
    end

    # @return [void]
    def start_stream(response, part)
      @connection.write_head(response.status, response.headers_for(part), CHUNKED)
      @streaming = true
    end

    # @return [void]
    def skip_stream(response)
      response.body.close
      @connection.write_head(response.status, response.headers_for(""), "")
    end

    # @return [void]
    def send_failure(error)
      @call.report(error)
      return if @streaming

      @connection.write_head(500, [], FAILED)
      @complete = !@request.body.nil?
    rescue CallerLeft
      nil
    end

    # @return [Boolean]
    def bodiless?(response) = @request.verb == "HEAD" || bodiless_status?(response)

    # @return [Boolean]
    def bodiless_status?(response) = STATUSES_WITHOUT_BODY.include?(response.status)
  end
end
