# frozen_string_literal: true

require_relative "lambda_result"
require_relative "stream"

module FissionConsole
  # What a handler returned, as a status, headers and a body.
  class Response
    # @return [Integer]
    attr_reader :status
    # @return [String, Stream]
    attr_reader :body

    # @param result [Object]
    # @return [Response]
    def self.from(result)
      result = result.finish if result.respond_to?(:finish)
      case LambdaResult.to_rack(result) || result
      in [Integer => status, headers, body] if headers.respond_to?(:each_pair) then new(status, headers, body)
      in Hash | Array then new(200, { "content-type" => "application/json" }, JSON.generate(result))
      in Enumerator then new(200, {}, result)
      else new(200, {}, result.to_s)
      end
    end

    # @param status [Integer]
    # @param headers [#each_pair]
    # @param body [Object] a Rack body, or text
    def initialize(status, headers, body)
      raise HandlerError, "the status #{status} is not 200 to 599" unless status.between?(200, 599)

      @status = status
      # Rack 2 joins a header's values with newlines; Rack 3 lists them.
      @headers = headers.each_pair.flat_map do |name, values|
        Text.from(Array(values).join("\n")).split("\n").map { |value| [name.to_s.downcase, value] }
      end
      @body = read(body)
    end

    # @param start [String] the body, or its first part
    # @return [Array<Array(String, String)>] with a content type
    def headers_for(start)
      return @headers if @headers.assoc("content-type") || start.empty?

      [*@headers, ["content-type", "text/#{start.match?(/\A\s*<[!a-z]/i) ? 'html' : 'plain'}; charset=utf-8"]]
    end

    private

    # @return [String, Stream]
    def read(body)
      return body.to_s.b unless body.respond_to?(:each) || body.respond_to?(:call)
      return Stream.new(body) unless body.respond_to?(:to_ary)

      String.new.tap { |bytes| Stream.new(body).drain { |part| bytes << part } }
    end
  end
end
