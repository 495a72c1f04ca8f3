# frozen_string_literal: true

require "stringio"

# Fission's image has these loaded; here only a function that names them pays for them.
autoload :Rack, "rack"
autoload :Logger, "logger"

module FissionConsole
  # What a handler is given. Nothing is built until it is read.
  class Context
    # What Fission's request adds to Rack's.
    module FissionRequest
      # @return [Hash{String => String}] by names such as `X-Event-Type`
      def headers
        env.filter_map do |key, value|
          next unless key.start_with?("HTTP_") || key == "CONTENT_TYPE"

          [key.delete_prefix("HTTP_").split("_").map(&:capitalize).join("-"), value]
        end.sort.to_h
      end

      # @return [Hash{String => String}]
      def path_parameters = env["fission.path_parameters"]

      # @return [Hash]
      def params = super.merge(path_parameters)

      # @return [Logger]
      def logger = Context.logger
    end

    FIXED_ENV = {
      "SCRIPT_NAME" => "", "SERVER_NAME" => "localhost", "SERVER_PORT" => "80",
      "SERVER_PROTOCOL" => "HTTP/1.1", "rack.url_scheme" => "http"
    }.freeze

    # @return [Logger]
    def self.logger = @logger ||= Logger.new($stderr)

    # @param call [Hash] the call frame's head
    # @param body [String]
    def initialize(call, body)
      @call = call
      @body = body
    end

    # @return [Logger]
    def logger = Context.logger

    # @return [Rack::Request]
    def request = @request ||= Rack::Request.new(env).extend(FissionRequest)

    # @return [Hash] the Rack environment
    def env
      @env ||= FIXED_ENV.merge(
        header_env,
        "REQUEST_METHOD" => @call["method"], "PATH_INFO" => @call["path"],
        "QUERY_STRING" => @call["query"], "CONTENT_LENGTH" => @body.bytesize.to_s,
        "rack.input" => StringIO.new(@body), "rack.errors" => $stderr, "rack.logger" => logger,
        "fission.path_parameters" => @call["params"].transform_keys(&:downcase)
      )
    end

    private

    # @return [Hash{String => String}]
    def header_env
      @call["headers"].group_by(&:first).to_h do |name, pairs|
        key = name.upcase.tr("-", "_")
        [key.match?(/\ACONTENT_(TYPE|LENGTH)\z/) ? key : "HTTP_#{key}",
         pairs.map(&:last).join(name == "cookie" ? "; " : ", ")]
      end
    end
  end
end
