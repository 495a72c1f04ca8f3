# frozen_string_literal: true

require_relative "forwarded"

module FissionConsole
  # What a handler's request adds to Rack's.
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
    def logger = env["rack.logger"]

    # @return [String] the address that was called, while `path` is what lies below the route
    def url
      prefix = Forwarded.prefix(env)
      base_url + prefix + (path == "/" && !prefix.empty? ? fullpath.delete_prefix("/") : fullpath)
    end

    # Rack reads a URL-encoded form as UTF-8, whatever its `charset`.
    # @return [Hash]
    def POST # rubocop:disable Naming/MethodName
      is_utf8 = content_charset.nil? || content_charset.match?(/\Autf-?8\z/i)
      return super if is_utf8 || media_type != "application/x-www-form-urlencoded"

      env["fission.form"] ||= Rack::Utils.parse_nested_query(form_in_utf8)
    end

    private

    # @return [String]
    def form_in_utf8
      encoding = Encoding.find(content_charset)
      body.string.gsub(/[^&=]+/) { |part| Rack::Utils.escape(Rack::Utils.unescape(part, encoding).encode("UTF-8")) }
    end
  end
end
