# frozen_string_literal: true

require_relative "text"

module FissionConsole
  # A request in the one form that the supervisor sends. Only what the handler reads is parsed.
  class Request
    START = %r{\A(\S+) ([^?\s]*)\??(\S*) HTTP/1\.1\r\nx-console-call: (\S+)\r\n}
    LENGTH = /^content-length: (\d+)/
    PARAMS = /^x-console-params: (\S*)/

    # @return [String]
    attr_reader :verb, :path, :query, :id
    # @return [String, nil] once it is read
    attr_accessor :body

    # @param head [String] the request line and headers
    def initialize(head)
      @head = Text.from(head)
      @verb, @path, @query, @id = @head.match(START).captures
    end

    # @return [Integer]
    def content_length = @head[LENGTH, 1].to_i

    # @return [Array<Array(String, String)>]
    def headers
      pairs = @head.split("\r\n").drop(2).map { |line| line.split(": ", 2) }
      pairs.reject { |name, _| name == "x-console-params" }
    end

    # @return [Hash{String => String}] the route's parameters
    def params
      @head[PARAMS, 1].to_s.split("&").to_h { |pair| pair.partition("=").values_at(0, 2).map { |part| decode(part) } }
    end

    private

    # @return [String]
    def decode(part) = Text.from(part.b.tr("+", " ").gsub(/%\h\h/) { |escape| escape[1, 2].hex.chr })
  end
end
