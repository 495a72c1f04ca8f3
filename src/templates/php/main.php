<?php

/**
 * `$context['request']` is a PSR-7 request, and a returned array is sent as JSON.
 *
 * @param array<string, mixed> $context
 * @return array<string, string>
 */
function handler(array $context): array
{
    $event = json_decode((string) $context['request']->getBody(), true);
    $name = $event['name'] ?? 'world';
    error_log("greeting $name"); // This goes to the call's log.
    return ['message' => "Hello, $name!"];
}
