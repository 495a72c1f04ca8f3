# frozen_string_literal: true

module FissionConsole
  # Puts the caller's address, scheme and host where Rack has them.
  module Forwarded
    AUTHORITY = /\A(.+?)(?::(\d+))?\z/

    # @param env [Hash] a Rack environment, which is changed
    # @return [Hash]
    def self.apply(env)
      scheme = env["HTTP_X_FORWARDED_PROTO"] == "https" ? "https" : "http"
      name, port = env["HTTP_HOST"].to_s.match(AUTHORITY)&.captures
      env["REMOTE_ADDR"] = env["HTTP_X_FORWARDED_FOR"] if env.key?("HTTP_X_FORWARDED_FOR")
      env.update("rack.url_scheme" => scheme, "SERVER_NAME" => name || "localhost",
                 "SERVER_PORT" => port || (scheme == "https" ? "443" : "80"))
    end

    # @param env [Hash]
    # @return [String] the called path's part before the route's remainder
    def self.prefix(env) = env["HTTP_X_FORWARDED_PREFIX"] || +""
  end
end
