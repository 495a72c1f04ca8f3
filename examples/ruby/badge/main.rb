# frozen_string_literal: true

# Draws a status badge for a README: ?label=build&value=passing&color=green

COLORS = { "green" => "#2e7d32", "red" => "#c62828", "blue" => "#1565c0" }.freeze

# @param context [#request]
# @return [Array] a Rack response
def handler(context)
  params = context.request.params
  label, left = section(params.fetch("label", "status").to_s, "#555", 0)
  value, width = section(params.fetch("value", "unknown").to_s, COLORS.fetch(params["color"], COLORS["blue"]), left)
  svg = %(<svg xmlns="http://www.w3.org/2000/svg" width="#{width}" height="20">#{label}#{value}</svg>)
  [200, { "content-type" => "image/svg+xml" }, [svg]]
end

# @return [Array(String, Integer)] the drawing, and where it ends
def section(text, color, start)
  width = (text.length * 7) + 12
  svg = <<~SVG
    <rect x="#{start}" width="#{width}" height="20" fill="#{color}"/>
    <text x="#{start + 6}" y="14" fill="#fff" font-family="monospace" font-size="11">#{text.encode(xml: :text)}</text>
  SVG
  [svg, start + width]
end
