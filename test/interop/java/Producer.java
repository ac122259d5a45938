import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;

class Producer implements AutoCloseable {
    record Options(String nameServer, Clients.Security security, String group, String namespace, boolean trace,
            boolean vip, boolean ownTimeout) {
        String groupName() {
            return group == null ? "producers" : group;
        }
    }

    final DefaultMQProducer producer;

    Producer(Options options) throws Exception {
        this(options, new DefaultMQProducer(options.groupName(), options.security().hook(), options.trace(), null));
    }

    Producer(Options options, DefaultMQProducer producer) throws Exception {
        this.producer = producer;
        producer.setNamespace(options.namespace());
        Clients.configure(producer, options.nameServer(), options.security());
        producer.setVipChannelEnabled(options.vip());
        if (!options.ownTimeout()) {
            producer.setSendMsgTimeout(Clients.TIMEOUT_MILLIS);
        }
        producer.setMaxMessageSize(Integer.MAX_VALUE); // Leaves it to the server to refuse.
        producer.start();
    }

    Messages.Receipt send(String mode, List<Messages.Content> contents) throws Exception {
        List<Message> batch = contents.stream().map(Messages.Content::toMessage).toList();
        if (mode.equals("oneway")) {
            if (batch.size() > 1) {
                throw new UnsupportedOperationException("the Java client has no one-way batch");
            }
            producer.sendOneway(batch.get(0));
            return null;
        }
        Message first = batch.get(0);
        return confirmed(switch (mode) {
            case "async" -> sendAsync(batch);
            case "byFlag" -> producer.send(first, (queues, message, argument) -> queues.get(message.getFlag() % queues.size()), null);
            case "reply" -> producer.send(MessageUtil.createReplyMessage(first, first.getBody()));
            default -> sendSync(batch);
        });
    }

    Messages.Delivery request(Messages.Content content) throws Exception {
        return Messages.Delivery.of(Messages.Content.of(producer.request(content.toMessage(), Clients.TIMEOUT_MILLIS)));
    }

    /** Uses reflection, since 4.9 has no such call. */
    void recall(String topic, String handle) throws Exception {
        DefaultMQProducer.class.getMethod("recallMessage", String.class, String.class).invoke(producer, topic, handle);
    }

    static Messages.Receipt confirmed(SendResult result) throws Exception {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException("send was not confirmed: " + result);
        }
        return Messages.Receipt.of(result);
    }

    private SendResult sendSync(List<Message> batch) throws Exception {
        return batch.size() == 1 ? producer.send(batch.get(0)) : producer.send(batch);
    }

    private SendResult sendAsync(List<Message> batch) throws Exception {
        var outcome = new CompletableFuture<SendResult>();
        var callback = new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                outcome.complete(result);
            }

            @Override
            public void onException(Throwable failure) {
                outcome.completeExceptionally(failure);
            }
        };
        if (batch.size() == 1) {
            producer.send(batch.get(0), callback);
        } else {
            producer.send(batch, callback);
        }
        return outcome.get();
    }

    @Override
    public void close() {
        producer.shutdown();
    }
}
