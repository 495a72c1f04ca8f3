# frozen_string_literal: true

require_relative "app_call"
require_relative "application"

module FissionConsole
  # Serves a Rack application on Puma 5 or later.
  class AppServer
    # The supervisor has the deadlines, so Puma's own are out of the way.
    NEVER_SECONDS = 30 * 24 * 3600
    # With no `max_fast_inline`, a thread does not wait on its last connection while other calls are waiting.
    OPTIONS = { min_threads: 0, max_fast_inline: 0, environment: "production",
                first_data_timeout: NEVER_SECONDS, persistent_timeout: NEVER_SECONDS }.freeze
    # These have no option. The second is how long a thread of Puma 5 or 6 waits on its last connection at all.
    CONSTANTS = { WRITE_TIMEOUT: NEVER_SECONDS, FAST_TRACK_KA_TIMEOUT: 0.002 }.freeze

    # Ends a call that Puma refuses, or whose upload is cut, since that never reaches the application.
    module UnservedCalls
      # @return [void]
      def close
        id = env.delete(AppCall::ID) || (@buffer&.b&.[](/\A.*\nx-console-call: (\S+)/, 1) if @read_header)
        Events.emit("done", id) if id
        super
      end
    end

    # @param assignment [Assignment]
    def initialize(assignment)
      @assignment = assignment
      Project.enter(assignment.config, assignment.root)
      load_puma
      @app = Application.load(File.join(assignment.root, assignment.config["file"]), assignment.config["symbol"].to_s)
    end

    # Returns when the control socket closes. The application's `at_exit` hooks run then.
    # @param listener [UNIXServer]
    # @param control [IO]
    # @return [void]
    def run(listener, control)
      events = Puma::Events.stdio if Puma::Events.respond_to?(:stdio)
      server = Puma::Server.new(self, events, OPTIONS.merge(max_threads: @assignment.threads))
      server.binder.proto_env.update("rack.multithread" => @assignment.threads > 1, "rack.multiprocess" => true)
      server.binder.inherit_unix_listener(nil, listener.fileno).autoclose = false
      server.run
      control.read
    end

    # @param env [Hash]
    # @return [Array] a Rack response
    def call(env) = AppCall.new(env, @assignment).answer(@app)

    private

    # Before the application, whose Bundler would hide a Puma that is not in the Gemfile.
    # @return [void]
    def load_puma
      %w[puma puma/configuration puma/events puma/server].each { |feature| require feature }
      CONSTANTS.slice(*Puma::Const.constants).each do |name, value|
        Puma::Const.send(:remove_const, name)
        Puma::Const.const_set(name, value)
      end
      Puma::Client.prepend(UnservedCalls)
    rescue LoadError => e
      raise unless e.path == "puma"

      raise HandlerError, "an app needs Puma: add it to the Gemfile, or with the local engine run `apt install puma`"
    end
  end
end
