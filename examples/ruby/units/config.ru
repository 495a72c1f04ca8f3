# frozen_string_literal: true

require_relative "units"

use Rack::ConditionalGet
use Rack::ETag
run Units
