# frozen_string_literal: true

require "stringio"
require_relative "background"
require_relative "fission_request"

# Fission's own server has these loaded; here only a function that names them pays for them.
autoload :Rack, "rack"
autoload :Logger, "logger"

module FissionConsole
  # What a handler is given. Nothing is built until it is read.
  class Context
    FIXED_ENV = {
      "SCRIPT_NAME" => "", "SERVER_PROTOCOL" => "HTTP/1.1",
      "rack.version" => [1, 3].freeze, "rack.multiprocess" => true, "rack.run_once" => false
    }.freeze
    CONTENT_KEYS = { "content-type" => "CONTENT_TYPE", "content-length" => "CONTENT_LENGTH" }.freeze

    # @return [Background]
    attr_reader :background

    # @return [Logger]
    def self.logger = @logger ||= Logger.new($stderr)

    # @param call [Request]
    def initialize(call)
      @call = call
      @background = Background.new
    end

    # @return [Logger]
    def logger = Context.logger

    # @return [Rack::Request]
    def request = @request ||= Rack::Request.new(env).extend(FissionRequest)

    # Keeps the call going after its answer, to run a block or a callable, or until a thread ends.
    # @param work [#call, Thread, nil]
    # @return [nil]
    def wait_until(work = nil, &block) = background.add(work || block)

    # @return [Hash] the Rack environment
    def env
      @env ||= Forwarded.apply(header_env).update(
        FIXED_ENV,
        { "REQUEST_METHOD" => @call.verb, "PATH_INFO" => @call.path, "QUERY_STRING" => @call.query,
          "CONTENT_LENGTH" => @call.body.bytesize.to_s, "rack.input" => StringIO.new(@call.body),
          "rack.errors" => $stderr, "rack.logger" => logger, "rack.multithread" => Thread.current != Thread.main,
          "fission.path_parameters" => @call.params.transform_keys(&:downcase) }
      )
    end

    private

    # @return [Hash{String => String}]
    def header_env
      @call.headers.group_by(&:first).each_with_object({}) do |(name, pairs), env|
        key = env_key(name)
        # `x_forwarded_for` has the same key as the header that can be trusted.
        next if name.include?("_") && env.key?(key)

        env[key] = pairs.map(&:last).join(name == "cookie" ? "; " : ", ")
      end
    end

    # @return [String]
    def env_key(header) = CONTENT_KEYS[header] || "HTTP_#{header.upcase.tr('-', '_')}"
  end
end
