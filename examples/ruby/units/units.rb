# frozen_string_literal: true

require "json"

# A Rack application that converts lengths: / lists the units, and /10/km/mi converts.
module Units
  METRES = { "m" => 1.0, "km" => 1000.0, "ft" => 0.3048, "mi" => 1609.344 }.freeze

  # @param env [Hash]
  # @return [Array] a Rack response
  def self.call(env)
    request = Rack::Request.new(env)
    case request.path_info.split("/").drop(1)
    # `script_name` is the function's route, so the link is right wherever it is deployed.
    in [] then json(200, units: METRES.keys, example: "#{request.base_url}#{request.script_name}/10/km/mi")
    in [/\A\d{1,12}(\.\d+)?\z/ => amount, from, to] if METRES.key?(from) && METRES.key?(to)
      json(200, to => (amount.to_f * METRES[from] / METRES[to]).round(3))
    else json(404, error: "ask for /<amount>/<unit>/<unit>")
    end
  end

  # @return [Array] a Rack response
  def self.json(status, fields) = [status, { "content-type" => "application/json" }, [JSON.generate(fields)]]
end
