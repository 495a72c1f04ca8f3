# frozen_string_literal: true

require "json"
require_relative "failure"

module FissionConsole
  # Reads a result that has the shape of AWS Lambda's HTTP response.
  module LambdaResult
    FIELDS = %w[statusCode statusDescription headers multiValueHeaders cookies body isBase64Encoded].freeze

    class << self
      # @param result [Object]
      # @return [Array, nil] the Rack triple that it describes
      def to_rack(result)
        return unless result.is_a?(Hash) && result.each_key.all? { |key| FIELDS.include?(key.to_s) }

        fields = result.transform_keys(&:to_s)
        return unless fields["statusCode"].to_s.match?(/\A\d+\z/)

        body, type = body_and_type(fields)
        [fields["statusCode"].to_i, { "content-type" => type }.merge(headers(fields)), [body]]
      end

      private

      # @return [Array(String, String)]
      def body_and_type(fields)
        body = fields["body"]
        return ["", nil] if body.nil?
        return [JSON.generate(body), "application/json"] unless body.is_a?(String)
        return [body, "text/plain; charset=utf-8"] unless fields["isBase64Encoded"] == true

        [decode(body), "application/octet-stream"]
      end

      # @return [String]
      def decode(body)
        body.delete(" \r\n").unpack1("m0")
      rescue ArgumentError
        raise HandlerError, "the result has isBase64Encoded, but its body is not base64"
      end

      # @return [Hash{String => Array<String>}]
      def headers(fields)
        groups = [fields["headers"], fields["multiValueHeaders"], { "set-cookie" => fields["cookies"] }].compact
        raise HandlerError, "the result's headers must map names to values" unless groups.all?(Hash)

        by_name = groups.flat_map(&:to_a).group_by { |name, _| name.to_s.downcase }
        by_name.transform_values { |pairs| pairs.flat_map(&:last).compact.map(&:to_s).uniq }
      end
    end
  end
end
